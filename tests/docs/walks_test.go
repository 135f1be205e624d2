//go:build unix

package docs

import (
	"os"
	"path/filepath"
)

// walks type the commands of each page, as its reader would.
var walks = map[string]func(*shell){
	"README.md":          runSample,
	"docs/rollup.md":     func(sh *shell) { runSample(sh); sh.run("cat out/", sampleLine) },
	"docs/tutorial.md":   walkTutorial,
	"docs/cli.md":        walkCLI,
	"docs/savepoints.md": walkUpgrade,
	"docs/operating.md": func(sh *shell) {
		useRollup(sh)
		useS3(sh)
		sh.serve("./job run")
		sh.run("curl")
		sh.do("weir savepoint trigger --job 127.0.0.1:8081 --drain", `^s3://.*/job/savepoints/`)
	},
	"docs/page.md": func(sh *shell) {
		linkExamples(sh)
		sh.serve("go run ./examples/rollup")
		sh.run("curl")
		sh.do("curl -sf http://127.0.0.1:8081/", "<title>")
		sh.do(`mv "$(weir savepoint trigger --job 127.0.0.1:8081 --stop)" savepoints/before-upgrade`)
		sh.do(sh.take("weir ui savepoints/").line + " >url &")
		sh.await(`curl -sf "$(grep -o 'http://[0-9.:]*' url)/v1/report" | grep -c '"rollup"'`, "1\n")
	},
}

const sampleLine = `{"key":"Oslo","window_start":"2025-03-04T00:00:00Z","count":2,"sum":-42.65,"min":-64,"max":21.35}`

func linkExamples(sh *shell) {
	must(sh.t, os.Symlink(filepath.Join(root, "examples"), filepath.Join(sh.dir, "examples")))
}

func runSample(sh *shell) {
	linkExamples(sh)
	sh.run("go run ./examples/rollup")
	sh.do("cat out/part-*.jsonl", sampleLine)
}

// useRollup makes rollup the page's job. Its own flags are variables, and it runs until it is stopped.
func useRollup(sh *shell) {
	sh.do(`ln -s "$(type -p rollup)" job && ln -s job job-v2`)
	sh.do(`export WEIR_INPUT='` + root + `/examples/rollup/orders.csv' WEIR_OUTPUT=out WEIR_KEY=city WEIR_TIME=placed WEIR_VALUE=total`)
	sh.do("export WEIR_FOLLOW=true WEIR_MAX_DELAY=24h")
}

func walkUpgrade(sh *shell) {
	useRollup(sh)
	sh.serve("./job run")
	sh.run("sp=")
	sh.do("wait $! && unset WEIR_FOLLOW") // so that the restores end
	sh.run("./job-v2 restore", `totals .* kept`)
	sh.run("./job-v2 restore")
	sh.do("cat out/part-* | grep -cF '"+sampleLine+"'", "^1\n")
	sh.run("./job restore")
	sh.do("cat out/part-* | grep -c .", `^\d\d\n`) // one run has nine lines
}

func walkCLI(sh *shell) {
	useRollup(sh)
	sh.do("type dot || dot() { cat; }") // Graphviz is not among what the tests require
	sh.run("rollup plan")
	sh.do("cat plan.svg", "totals")

	sh.do("WEIR_MAX_DELAY=1000h rollup run --checkpoint-dir state &")
	sh.await(`weir savepoint dump state --operator totals --key Oslo | grep -c . | grep -qv '^0$'`, "")
	sh.do("kill $! && wait $! && weir savepoint edit state --out old --rename-operator totals=sums")
	sh.run("weir savepoint edit old")
	sh.do("weir savepoint dump new --operator totals >dump && ! grep Oslo dump && cat dump", "Lisbon")
}

func walkTutorial(sh *shell) {
	var files []string
	for _, b := range sh.page.blocks {
		if b.language == "go" {
			files = append(files, b.text)
		}
	}
	write := func(name string) {
		must(sh.t, os.WriteFile(filepath.Join(sh.dir, "limits", name), []byte(files[0]), 0o666))
		files = files[1:]
	}

	sh.run("mkdir limits")
	sh.run("go mod init")
	// A workspace takes the place of go get: it has this checkout's code, and its build cache.
	sh.do(`export GOWORK=$PWD/go.work GOPROXY=off && go work init . '` + root + `'`)
	write("main.go")
	write("limit.go")
	for _, prefix := range []string{"go build", "mkdir in", "echo", "echo", "./limits run", "cat", "kill -9"} {
		sh.run(prefix)
	}
	sh.do("! wait $!")
	sh.run("echo")
	sh.serve("./limits run")
	sh.run("cat")
	sh.run("weir status", "running")

	write("limit_test.go")
	sh.run("go test", "ok")

	write("limit.go")
	sh.run("go build")
	sh.run("sp=")
	sh.do("wait $!")
	sh.run("weir savepoint dump")
	sh.run("./limits-v2 restore", `limit +value +migrated`)
	for _, prefix := range []string{"./limits-v2 restore", "echo", "echo", "cat", "kill"} {
		sh.run(prefix)
	}
	sh.do("wait $!")
	if len(files) > 0 {
		sh.t.Errorf("%d Go blocks were not built", len(files))
	}
}
