//go:build unix

package rollup

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/internal/testing/testbackend"
)

func TestOutputMatchesTheModel(t *testing.T) {
	t.Parallel()
	sales := generate(newRandom(t), 5000, 40)
	for _, backend := range testbackend.All() {
		for parallelism := 1; parallelism <= 8; parallelism++ {
			t.Run(fmt.Sprint(backend.Name(), "-", parallelism), func(t *testing.T) {
				j := newJob(t, "--backend", backend.Name(), "--parallelism", fmt.Sprint(parallelism))
				j.deal(sales, 3)
				contains(t, j.run(), "finished", "read          5,000\n", "late          0\n")
				j.expect("out", model(sales))
				j.expectNothingMore()
			})
		}
	}
}

// expectNothingMore starts a job that has ended.
func (j *job) expectNothingMore() {
	j.t.Helper()
	before := j.files("out/*part-*")
	contains(j.t, j.run(), "already finished")
	if !maps.Equal(before, j.files("out/*part-*")) {
		j.t.Error("a start after the end changed the output")
	}
}

func TestSampleOfTheReadme(t *testing.T) {
	t.Parallel()
	sample, err := os.ReadFile("../../examples/rollup/orders.csv")
	must(t, err)
	j := newJob(t, "--key", "city", "--time", "placed", "--value", "total", "--window", "24h")
	j.add("in/orders.csv", string(sample))
	contains(t, j.run(), "read          18\n", "written       9\n")
	contains(t, strings.Join(j.lines("out"), "\n"),
		`{"key":"Oslo","window_start":"2025-03-04T00:00:00Z","count":2,"sum":-42.65,"min":-64,"max":21.35}`)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	want := []string{`{"key":"a","window_start":"2024-02-01T10:00:00Z","count":2,"sum":0.3,"min":0.1,"max":0.2}`}
	for _, c := range []struct{ name, text, flags string }{
		{"excel.csv", "\ufeffSales report\r\n\r\n Shop ;AT;Amount;Note\r\na;2024/02/01 10:00;0.1;\"two\r\nlines\"\r\n;;;\r\na;2024-02-01T11:01:00+01:00;0.20;", ""},
		{"tabs.tsv", "shop\tat\tamount\na\t2024-02-01 10:00:00\t0.1\na\t2024-02-01 10:01:59.999\t2e-1\n", ""},
		{"lines.jsonl", `{"shop":"a","at":"2024-02-01T10:00:00Z","amount":0.1}` + "\n\n" + `{"amount":"0.2","at":"2024-02-01 10:01","shop":"a"}`, ""},
		{"german.csv", "shop;at;amount\na;01.02.2024T10:00;0,1\na;01.02.2024T10:01;0,2\n", "--decimal-comma --time-format %d.%m.%YT%H:%M"},
	} {
		t.Run(c.name, func(t *testing.T) {
			j := newJob(t, strings.Fields(c.flags)...)
			j.add("in/"+c.name, c.text)
			j.run()
			j.expect("out", want)
		})
	}
}

func TestStopAndResumeWithOtherSettings(t *testing.T) {
	t.Parallel()
	sales := generate(newRandom(t), 20_000, 500)
	j := newJob(t)
	j.deal(sales, 2)
	j.rate = 500
	for i, flags := range []string{
		"--parallelism 2",
		"--parallelism 5 --backend pebble --state-memory 64KiB",
		"--parallelism 4 --backend hashstore --state-memory 64KiB",
		"--parallelism 3 --backend memory --max-parallelism 37",
	} {
		before := rowsRead(j.newest())
		p := j.start(strings.Fields(flags)...)
		p.await("progress", func() bool { return rowsRead(j.newest()) > before+100 })
		stderr := p.stop([]syscall.Signal{syscall.SIGTERM, syscall.SIGINT}[i%2])
		contains(t, stderr, "stopped", fmt.Sprintf("read          %s\n", humanize.Comma(int64(rowsRead(j.newest())))))
		j.expect("out", nil) // a stop closes no window
	}
	j.rate = 0
	last := j.newest().ID
	contains(t, j.run(), fmt.Sprintf("resumed       checkpoint %v;", last), "read          20,000\n")
	j.expect("out", model(sales))
}

func TestFollow(t *testing.T) {
	t.Parallel()
	j := newJob(t, "--follow", "--max-delay", "0s", "--parallelism", "2")
	at := func(window, cents int64) sale {
		return sale{"a", (firstSecond/windowSeconds + window) * windowSeconds, cents}
	}
	shows := func(dir string, want ...string) func() bool {
		return func() bool { return slices.Equal(j.lines(dir), want) }
	}

	j.add("in/log.csv", header+csv(at(0, 1), at(0, 2), at(1, 4)))
	p := j.start()
	p.await("the first window", shows("out", model([]sale{at(0, 1), at(0, 2)})...))

	// The second row is cut in the middle of its amount.
	cut := csv(at(1, 1234))
	j.add("in/log.csv", csv(at(0, 8))+cut[:len(cut)-3])
	p.await("the late row", shows("out/late", at(0, 8).row()))
	p.kill()

	j.add("in/log.csv", cut[len(cut)-3:]+csv(at(2, 16)))
	onTime := []sale{at(0, 1), at(0, 2), at(1, 4), at(1, 1234)}
	p = j.start()
	p.await("the second window", shows("out", model(onTime)...))
	contains(t, p.stop(syscall.SIGTERM), "read          6\n", "late          1\n")
	j.expect("out", model(onTime))

	j.run("--follow=false")
	j.expect("out", model(append(onTime, at(2, 16))))
	j.expect("out/late", []string{at(0, 8).row()})
}

func TestMaxLagClosesTheLastWindow(t *testing.T) {
	t.Parallel()
	j := newJob(t, "--follow", "--max-delay", "1h", "--max-lag", "100ms")
	sales := generate(newRandom(t), 10, 3)
	j.add("in/log.csv", header+csv(sales...))
	p := j.start()
	p.await("all windows", func() bool { return slices.Equal(j.lines("out"), model(sales)) })
	p.stop(syscall.SIGTERM)
}

func TestDeadLetters(t *testing.T) {
	t.Parallel()
	sales := generate(newRandom(t), 10, 3)
	j := newJob(t, "--dead-letters", "bad")
	j.add("in/a.csv", header+csv(sales[:5]...)+"9,x,2024-01-01,n/a\n"+csv(sales[5:]...))
	contains(t, j.run(), "dead letters  1\n")
	j.expect("out", model(sales))
	j.expect("bad", []string{`{"record":"9,x,2024-01-01,n/a","error":"in/a.csv: line 7: column \"amount\": value \"n/a\": not a number"}`})
}
