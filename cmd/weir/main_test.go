package main

import (
	"crypto/x509"
	"encoding/pem"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/cli"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/internal/testing/testserver"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"weir": main, "words": words})
}

// words numbers the repeats of each line in the folder in. Its standard error goes
// to the file log, where a script can see it while it runs.
func words() {
	var err error
	os.Stderr, err = os.Create("log")
	if err != nil {
		panic(err)
	}
	var follow bool
	cli.Main(cli.App{
		Name:  "words",
		Flags: func(f *pflag.FlagSet) { f.BoolVar(&follow, "follow", false, "keep reading") },
		Build: func(job *weir.Job) error {
			source := file.Lines("in")
			if follow {
				source.Follow()
			}
			lines := weir.KeyBy(weir.From(job, "lines", source).Parallelism(1), func(s string) string { return s })
			counted := weir.ProcessFunc(lines, "count", func(c *weir.Context[string, string], n weir.Value[int], word string) error {
				n.Set(n.Get() + 1)
				c.Emit(word + " " + strconv.Itoa(n.Get()))
				return nil
			}, weir.Queryable()).Describe("numbers the repeats")
			weir.To(counted, "out", file.LinesSink("out"))
			return nil
		},
	})
}

func TestScripts(t *testing.T) { runScripts(t, "testdata") }

func TestScriptsOnS3(t *testing.T) {
	server := testserver.StartMinIO(t)
	runScripts(t, "testdata/s3", append(server.Env(), "BUCKET="+server.Bucket(t))...)
}

func runScripts(t *testing.T, dir string, variables ...string) {
	testscript.Run(t, testscript.Params{
		Dir:                 dir,
		UpdateScripts:       *update,
		RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"await": await, "capture": capture, "exits": exits, "glob": glob, "certificate": certificate, "mock": mock,
			"numbers": numbers,
		},
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("WEIR_CHECKPOINT_INTERVAL", "10ms")
			env.Vars = append(env.Vars, variables...)
			return nil
		},
	})
}

// await GLOB [PATTERN [VARIABLE]] waits until there are files that together match
// the pattern, and sets the variable to its last group.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		paths, err := filepath.Glob(ts.MkAbs(args[0]))
		ts.Check(err)
		if len(args) == 1 {
			if len(paths) > 0 {
				return
			}
			continue
		}
		var text strings.Builder
		for _, path := range paths {
			text.WriteString(ts.ReadFile(path))
		}
		if match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(text.String()); match != nil {
			if len(args) > 2 {
				ts.Setenv(args[2], match[len(match)-1])
			}
			return
		}
	}
	ts.Fatalf("gave up waiting")
}

// capture VARIABLE takes the last standard output, as a shell's $(...) does.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSuffix(ts.ReadFile("stdout"), "\n"))
}

// numbers N FILE writes the numbers below N, one to a line.
func numbers(ts *testscript.TestScript, _ bool, args []string) {
	n, err := strconv.Atoi(args[0])
	ts.Check(err)
	var text strings.Builder
	for i := range n {
		text.WriteString(strconv.Itoa(i) + "\n")
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(text.String()), 0o600))
}

// exits CODE COMMAND... is exec for one exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec(args[1], args[2:]...); err == nil || err.Error() != "exit status "+args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// glob PATTERN [VARIABLE] asserts a match, and sets the variable to the first.
func glob(ts *testscript.TestScript, negated bool, args []string) {
	paths, err := filepath.Glob(ts.MkAbs(args[0]))
	ts.Check(err)
	if negated != (len(paths) == 0) {
		ts.Fatalf("matches are %q", paths)
	}
	if len(args) > 1 {
		ts.Setenv(args[1], paths[0])
	}
}

// certificate writes cert.pem and key.pem, for 127.0.0.1.
func certificate(ts *testscript.TestScript, _ bool, _ []string) {
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs("key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	ts.Check(os.WriteFile(ts.MkAbs("cert.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), 0o600))
}

// mock CODE BODY serves one answer at $JOB. Were it followed as a redirect, it
// would lead to a success.
func mock(ts *testscript.TestScript, _ bool, args []string) {
	code, err := strconv.Atoi(args[0])
	ts.Check(err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/moved" {
			w.Header().Set("Location", "/moved")
			w.WriteHeader(code)
		}
		_, _ = io.WriteString(w, args[1]) // the script sees if it fails
	}))
	ts.Defer(server.Close)
	ts.Setenv("JOB", server.URL)
}
