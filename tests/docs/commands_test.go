//go:build unix

package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/testing/testserver"
)

type command struct {
	line   string
	output string // if the page shows it

}

var (
	// printed are the indented blocks that are no commands.
	printed       = regexp.MustCompile(`^(rollup finished |in/march.csv: |dir/part-|out: table |the job does not fit |"enrich" is )`)
	inlineCommand = regexp.MustCompile(`^((weir|rollup|go|kubectl|curl) |\.ci/)`)
	comment       = regexp.MustCompile(` # .*`)
)

func commandsOf(p page) (commands []command) {
	for _, b := range p.blocks {
		prompted := strings.HasPrefix(b.text, "$ ")
		if !prompted && b.language != "sh" && (b.language != "indented" || printed.MatchString(b.text)) {
			continue
		}
		for line := range strings.Lines(strings.ReplaceAll(b.text, "\\\n", "")) {
			typed, ok := strings.CutPrefix(line, "$ ")
			if prompted && !ok {
				commands[len(commands)-1].output += line
				continue
			}
			typed = oneLine(comment.ReplaceAllString(typed, ""))
			if typed != "" {
				commands = append(commands, command{line: typed})
			}
		}
	}
	for _, span := range p.spans {
		if inlineCommand.MatchString(span) {
			commands = append(commands, command{line: span})
		}
	}
	return commands
}

// untyped lists the commands that no walk types, with the test that runs each or the reason that
// none does. The first that matches counts, and check verifies what can be verified without a run.
var untyped = []struct {
	pattern, why string
	check        func(t *testing.T, c command)
}{
	{`^go doc `, "it is run here, in the checkout", runInCheckout},
	{`^go test .*-bench`, "benchmarks take minutes", checkGoTest},
	{`go test (.*\./|-timeout$)`, "it runs the tests themselves", checkGoTest},
	{`^go run \./bench`, "benchmarks take minutes; bench.TestScenarios runs some at a small size", checkBench},
	{`^go (get|install github|mod tidy)`, "it needs a published module; .ci/release installs one", nil},
	{`^go install \./cmd/weir$`, "it writes outside the checkout; this test builds that package", nil},
	{`^(\.ci/|go vet$)`, "CI runs it, and it runs this test", checkScript},
	{`^cp shots/`, "it replaces the pictures in the checkout", nil},
	{`^kubectl (scale|rollout status)`, "it needs a cluster with a kubelet", nil},
	{`^pageviews `, "TestOneLeaderAtAFixedAddress in tests/cluster", checkAll(checkHelp, fileHas("tests/cluster/cluster_test.go", "func TestOneLeaderAtAFixedAddress("))},
	{`^go run \./examples/liveview `, "it needs PostgreSQL; tests/liveview runs it", fileHas("tests/liveview/promise_test.go", `"--checkpoint-interval"`)},
	{`^go run \./examples/(archive|backfill) `, "it needs Kafka and S3; tests/lake runs it", fileHas("tests/lake/storm_test.go", `"--brokers"`)},
	{`^words restore old `, "TestScripts in cli", fileHas("cli/testdata/restore.txtar", "exec words restore old --checkpoint-dir new --dry-run")},
	{`^rollup restore SAVEPOINT`, "a synopsis; the walk of savepoints.md runs the command", checkHelp},
	{`^weir `, "TestScripts in cmd/weir", checkAll(checkHelp, checkScripted)},
}

var binDir string

func TestMain(m *testing.M) {
	var err error
	binDir, err = os.MkdirTemp("", "docs")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

var buildPrograms = sync.OnceValue(func() error {
	var builds errgroup.Group
	for _, pkg := range []string{"cmd/weir", "examples/rollup", "examples/pageviews"} {
		builds.Go(func() error {
			_, err := testserver.Build(binDir, filepath.Join(root, pkg))
			return err
		})
	}
	return builds.Wait()
})

func TestCommands(t *testing.T) {
	t.Parallel()
	must(t, buildPrograms())
	pages := manual(t)
	buildPagePrograms(t, pages)
	for _, p := range pages {
		t.Run(filepath.Base(p.name), func(t *testing.T) {
			t.Parallel()
			left := commandsOf(p)
			// Each walk has a shell and a folder of its own.
			take := func(walk func(*shell)) {
				sh := newShell(t, p, binDir)
				sh.left = left
				walk(sh)
				left = sh.left
			}
			if p.name != "docs/tutorial.md" && slices.ContainsFunc(p.blocks, block.isProgram) {
				take(walkOpening)
			}
			if walk := walks[p.name]; walk != nil {
				take(walk)
			}
			for _, c := range left {
				checkUntyped(t, c)
			}
		})
	}
}

func checkUntyped(t *testing.T, c command) {
	for _, u := range untyped {
		if regexp.MustCompile(u.pattern).MatchString(c.line) {
			t.Logf("not typed: %s: %s", c.line, u.why)
			if u.check != nil {
				u.check(t, c)
			}
			return
		}
	}
	t.Errorf("nothing runs %q: add it to the page's walk, or to untyped", c.line)
}

func checkAll(checks ...func(*testing.T, command)) func(*testing.T, command) {
	return func(t *testing.T, c command) {
		for _, check := range checks {
			check(t, c)
		}
	}
}

func fileHas(name, text string) func(*testing.T, command) {
	return func(t *testing.T, c command) {
		if !strings.Contains(readFile(t, filepath.Join(root, name)), text) {
			t.Errorf("%s: %s has no %q", c.line, name, text)
		}
	}
}

// readAll joins the files that match a pattern below the root.
func readAll(t *testing.T, pattern string) (text string) {
	paths, err := filepath.Glob(filepath.Join(root, pattern))
	must(t, err)
	for _, path := range paths {
		text += readFile(t, path)
	}
	return text
}

func runInCheckout(t *testing.T, c command) {
	words := strings.Fields(c.line)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s: %v: %s", c.line, err, out)
	}
}

func checkScript(t *testing.T, c command) {
	if program := strings.Fields(c.line)[0]; program != "go" {
		if _, err := exec.LookPath(filepath.Join(root, program)); err != nil {
			t.Error(err)
		}
	}
}

var (
	goPackage  = regexp.MustCompile(` \./[\w/]+`)
	goSelector = regexp.MustCompile(`-(run|bench) '?([\w|]+)`)
	goFlag     = regexp.MustCompile(` -(\w+)`)
)

// checkGoTest looks for the package, the tests and the flags that a command names.
func checkGoTest(t *testing.T, c command) {
	pkg := strings.TrimSpace(goPackage.FindString(c.line))
	code := readAll(t, pkg+"/*_test.go")
	if pkg == "" {
		code = readAll(t, "*_test.go") // ./...
	}
	want := []string{`func (Test|Example|Benchmark)`}
	for _, m := range goSelector.FindAllStringSubmatch(c.line, -1) {
		for name := range strings.SplitSeq(m[2], "|") {
			want = append(want, `func (Test|Benchmark)\w*`+name)
		}
	}
	for _, m := range goFlag.FindAllStringSubmatch(c.line, -1) {
		if !slices.Contains([]string{"C", "run", "bench", "benchtime", "count", "timeout"}, m[1]) {
			want = append(want, `flag\.\w+\("`+m[1]+`"`)
		}
	}
	for _, pattern := range want {
		if !regexp.MustCompile(pattern).MatchString(code) {
			t.Errorf("%s: the package has no %s", c.line, pattern)
		}
	}
}

var benchWord = regexp.MustCompile(`(?:[ |]|\[-)-?([a-z][a-z-]*)`)

// checkBench looks for each scenario and flag among the program's strings.
func checkBench(t *testing.T, c command) {
	code := readAll(t, "bench/*.go")
	for _, m := range benchWord.FindAllStringSubmatch(strings.TrimPrefix(c.line, "go run ./bench"), -1) {
		if !strings.Contains(code, `"`+m[1]+`"`) {
			t.Errorf("%s: there is no %s", c.line, m[1])
		}
	}
}

var (
	subcommand = regexp.MustCompile(`^[a-z]+( [a-z]+\b)*`)
	longFlag   = regexp.MustCompile(`(?:^|[ \[])(--[a-z][a-z-]*)`)
	helps      sync.Map
)

// help returns that of a command such as "weir savepoint edit".
func help(t *testing.T, path string) string {
	text, ok := helps.Load(path)
	if !ok {
		words := strings.Fields(path)
		out, err := exec.Command(filepath.Join(binDir, words[0]), append(words[1:], "--help")...).CombinedOutput()
		// For a command that does not exist, its parent's help is printed.
		text = string(out)
		if err != nil || !strings.Contains(string(out), "Usage:\n  "+path) {
			t.Errorf("%s --help: %v: %s", path, err, out)
		}
		helps.Store(path, text)
	}
	return text.(string)
}

func checkFlags(t *testing.T, where, text, help string) {
	for _, m := range longFlag.FindAllStringSubmatch(text, -1) {
		if !regexp.MustCompile(`(?m)^ +(-\w, )?` + m[1] + ` `).MatchString(help) {
			t.Errorf("%s: there is no flag %s", where, m[1])
		}
	}
}

func checkHelp(t *testing.T, c command) {
	checkFlags(t, c.line, c.line, help(t, subcommand.FindString(c.line)))
}

func checkScripted(t *testing.T, c command) {
	if path := subcommand.FindString(c.line); !strings.Contains(readAll(t, "cmd/weir/testdata/*.txtar"), " "+path) {
		t.Errorf("no script in cmd/weir/testdata runs %s", path)
	}
}

func TestFlagsExist(t *testing.T) {
	t.Parallel()
	must(t, buildPrograms())
	var all string
	for path := range strings.SplitSeq("rollup restore,rollup plan,pageviews coordinator,pageviews worker,"+
		"weir query,weir savepoint trigger,weir savepoint edit,weir savepoint dump", ",") {
		all += help(t, path)
	}
	for _, p := range manual(t) {
		for _, span := range p.spans {
			if !inlineCommand.MatchString(span) {
				checkFlags(t, p.name, span, all)
			}
		}
	}
}
