//go:build unix

package rollup

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/checkpoint/snapshot"
)

func TestRefusesBadInput(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, text string
		message    []string
	}{
		{"bad value", header + "1,a,2024-01-01,1\n2,a,2024-01-01,n/a\n", []string{`in/a.csv: line 3: column "amount": value "n/a"`}},
		{"ambiguous date", header + "1,a,01/02/2024,1\n", []string{`line 2: column "at": value "01/02/2024"`, "--time-format"}},
		{"ambiguous number", header + "1,a,2024-01-01,\"1,234\"\n", []string{`line 2: column "amount": value "1,234"`, "--decimal-comma"}},
		{"huge exponent", header + "1,a,2024-01-01,1e999999999\n", []string{"line 2", "out of range"}},
		{"missing column", "shop,at,price\n", []string{`no column "amount"`, `"price"`}},
		{"huge record", header + `1,"` + strings.Repeat("x", 17<<20), []string{"in/a.csv: line 2", "16 MiB"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			j := newJob(t)
			j.add("in/a.csv", c.text)
			j.refuses(nil, c.message...)
		})
	}
	newJob(t).refuses(nil, "in: no such file or folder")
}

func TestRefusesBadFlags(t *testing.T) {
	t.Parallel()
	for flags, message := range map[string]string{
		"--key= --value=":  "missing --key, --value",
		"--follow":         "--follow needs --max-delay",
		"--max-lag=1s":     "--max-lag needs --follow",
		"--max-delay=-1s":  `"--max-delay" flag: it cannot be negative`,
		"--max-delay=soon": `"--max-delay" flag`,
		"--window=0s":      "window",
		"--rate=-5":        "rate limit is -5",
	} {
		j := newJob(t)
		contains(t, j.start(strings.Fields(flags)...).wait(2), message)
		if left := j.files("*"); len(left) > 0 {
			t.Errorf("%s left %v", flags, left)
		}
	}
}

// stopped returns a job that has been stopped in the middle of in/0.csv.
func stopped(t *testing.T) (*job, []sale) {
	sales := generate(newRandom(t), 10_000, 20)
	j := newJob(t)
	j.deal(sales, 1)
	p := j.start("--rate", "100")
	p.await("progress", func() bool { return rowsRead(j.newest()) > 0 })
	p.stop(syscall.SIGTERM)
	return j, sales
}

func TestRefusesToResumeWithAnotherMeaning(t *testing.T) {
	t.Parallel()
	j, sales := stopped(t)
	for flag, value := range map[string]string{
		"--key": "id", "--time": "id", "--value": "id", "--window": "1h0m0s", "--time-format": "unix", "--decimal-comma": "true",
	} {
		j.refuses([]string{flag + "=" + value}, flag+` is "`+value+`"`)
	}
	j.run("--key", " SHOP", "--window", "2m")
	j.expect("out", model(sales))
}

func TestRefusesChangedInput(t *testing.T) {
	t.Parallel()
	j, sales := stopped(t)
	path, original := j.path("in/0.csv"), header+csv(sales...)

	must(t, os.Truncate(path, int64(len(original)/2)))
	j.refuses(nil, "in/0.csv", "shrank")

	middle := len(original) / 2
	must(t, os.WriteFile(path, []byte(original[:middle]+strings.Replace(original[middle:], "north", "south", 1)), 0o666))
	j.refuses(nil, "in/0.csv", "replaced")

	must(t, os.Remove(path))
	j.refuses(nil, "in/0.csv", "vanished")

	j.add("in/0.csv", original)
	j.run()
	j.expect("out", model(sales))

	j.add("in/0.csv", csv(sales[0]))
	j.refuses(nil, "new input", "0.csv")
}

func TestRefusesAnotherRunsOutput(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.deal(generate(newRandom(t), 10, 3), 1)
	j.run()
	j.refuses([]string{"--checkpoint-dir", "other"}, "out: the folder holds the output of another run")
	j.refuses([]string{"--checkpoint-dir="}, "out: the folder holds the output of another run")
	j.expectNothingMore()
}

func TestRefusesAFileAsOutput(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.add("in/a.csv", header)
	j.refuses([]string{"--output", "in/a.csv"}, "in/a.csv: this is a file")
}

func TestRefusesASecondInstance(t *testing.T) {
	t.Parallel()
	j := newJob(t, "--follow", "--max-delay", "1h")
	j.deal(generate(newRandom(t), 10, 3), 1)
	p := j.start()
	p.await("progress", func() bool { return rowsRead(j.newest()) > 0 })
	j.refuses(nil, "state", "in use")
	p.stop(syscall.SIGTERM)
}

func TestDamagedCheckpointTakesARewind(t *testing.T) {
	t.Parallel()
	j, sales := stopped(t)
	path := j.path("state/" + snapshot.MetadataPath(j.newest().ID))
	must(t, os.Truncate(path, 20))
	stderr := j.start().wait(1)
	contains(t, stderr, strings.TrimPrefix(path, j.dir+"/"), "damaged")

	_, advice, _ := strings.Cut(stderr, "use: restore ")
	older, _, _ := strings.Cut(advice, " ")
	j.args = append([]string{"restore", older, "--rewind"}, j.args[1:]...)
	contains(t, j.run(), "will be repeated")
	j.expect("out", model(sales))
}
