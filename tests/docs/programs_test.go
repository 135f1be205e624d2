//go:build unix

package docs

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var onlyPrograms = flag.String("programs", "", "the pages whose programs are built and run, such as state,time; by default all")

// program returns the name and the text of the program that a page opens with, if it is to be run.
func (p page) program() (name, text string) {
	name = strings.TrimSuffix(filepath.Base(p.name), ".md")
	i := slices.IndexFunc(p.blocks, block.isProgram)
	if i < 0 || name == "tutorial" || *onlyPrograms != "" && !slices.Contains(strings.Split(*onlyPrograms, ","), name) {
		return "", ""
	}
	return name, p.blocks[i].text
}

// buildPagePrograms joins the programs of all pages into one, which runs that of the page in $PAGE. Each
// alone would take seconds to link. They are an overlay at a fixed path, so the build cache keeps them.
func buildPagePrograms(t *testing.T, pages []page) {
	const dir = "tests/docs/programs"
	scratch, overlay := t.TempDir(), map[string]string{}
	add := func(name, text string) {
		path := filepath.Join(scratch, fmt.Sprint(len(overlay), ".go"))
		must(t, os.WriteFile(path, []byte(text), 0o666))
		overlay[filepath.Join(root, dir, name)] = path
	}
	var imports, mains string
	for i, p := range pages {
		if name, text := p.program(); name != "" {
			add(name+"/main.go", strings.NewReplacer("package main", "package page", "func main()", "func Main()").Replace(text))
			imports += fmt.Sprintf("import p%d %q\n", i, "github.com/weir/weir/"+dir+"/"+name)
			mains += fmt.Sprintf("%q: p%d.Main,\n", name, i)
		}
	}
	add("main.go", "package main\nimport \"os\"\n"+imports+"func main() { map[string]func(){\n"+mains+"}[os.Getenv(\"PAGE\")]() }\n")

	description, err := json.Marshal(struct{ Replace map[string]string }{overlay})
	must(t, err)
	must(t, os.WriteFile(filepath.Join(scratch, "overlay.json"), description, 0o666))
	build := exec.Command("go", "build", "-C", root, "-overlay", filepath.Join(scratch, "overlay.json"),
		"-buildvcs=false", "-race=false", "-ldflags=-s -w", "-o", filepath.Join(binDir, "programs"), "./"+dir)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// walkOpening saves the files of the section that has a page's program, and types its commands in order.
func walkOpening(sh *shell) {
	p := sh.page
	section := p.blocks[slices.IndexFunc(p.blocks, block.isProgram)].section
	p.blocks = slices.DeleteFunc(slices.Clone(p.blocks), func(b block) bool { return b.section != section })
	p.spans = nil
	name, text := p.program()
	commands := commandsOf(p)
	if name != "" {
		for _, b := range p.blocks {
			if b.file != "" {
				path := filepath.Join(sh.dir, b.file)
				must(sh.t, os.MkdirAll(filepath.Dir(path), 0o777))
				must(sh.t, os.WriteFile(path, []byte(b.text), 0o666))
			}
			text += b.text
		}
		startServers(sh, text)
		sh.swaps = append(sh.swaps, "go run .", "programs", "go build -o", "ln -sf "+filepath.Join(binDir, "programs"))
		sh.do("export PAGE=" + name)
	}
	if !slices.ContainsFunc(commands, func(c command) bool { return c.output != "" }) {
		sh.t.Error("the page does not show what its program gives")
	}
	for _, c := range commands {
		if name == "" {
			sh.take(c.line)
		} else {
			sh.run(c.line)
		}
	}
}
