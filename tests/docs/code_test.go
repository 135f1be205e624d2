package docs

import (
	"cmp"
	"go/ast"
	"go/build"
	"go/parser"
	"go/scanner"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// goFiles returns the text of each file that the module compiles, by its path from the root.
func goFiles(t *testing.T) map[string]string {
	files := map[string]string{}
	must(t, filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && path != root && (d.Name() == "testdata" || d.Name()[0] == '.'):
			return fs.SkipDir
		case filepath.Ext(path) != ".go":
			return nil
		}
		compiled, err := build.Default.MatchFile(filepath.Split(path))
		if compiled {
			files[filepath.ToSlash(path[len(root)+1:])] = readFile(t, path)
		}
		return err
	}))
	return files
}

// tokens returns code without its comments and its layout.
func tokens(code string) string {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(code)), []byte(code), nil, 0)
	var b strings.Builder
	for _, tok, literal := s.Scan(); tok != token.EOF; _, tok, literal = s.Scan() {
		if tok != token.SEMICOLON {
			b.WriteString(" " + cmp.Or(literal, tok.String()) + " ")
		}
	}
	return b.String()
}

// gap is where a block may leave code out.
var gap = regexp.MustCompile(`\n\n|// \.\.\.`)

func TestGoBlocksOccurInCompiledFiles(t *testing.T) {
	var files []string
	for _, code := range goFiles(t) {
		files = append(files, tokens(code))
	}
	for _, p := range manual(t) {
		for i, b := range p.blocks {
			// TestCommands builds the tutorial, and the program that a page opens with.
			if b.language != "go" || p.name == "docs/tutorial.md" || i == slices.IndexFunc(p.blocks, block.isProgram) {
				continue
			}
			parts := gap.Split(b.text, -1)
			for i := range parts {
				parts[i] = tokens(parts[i])
			}
			if !slices.ContainsFunc(files, func(file string) bool { return containsInOrder(file, parts) }) {
				t.Errorf("%s: no Go file has\n%s", p.name, b.text)
			}
		}
	}
}

func containsInOrder(s string, parts []string) (found bool) {
	for _, part := range parts {
		_, s, found = strings.Cut(s, part)
		if !found {
			break
		}
	}
	return found
}

// names has the members of each package and type by its name, and all members under "".
type names map[string]map[string]bool

func (n names) add(owner, member string) {
	for _, owner := range []string{owner, ""} {
		if n[owner] == nil {
			n[owner] = map[string]bool{}
		}
		n[owner][member] = true
	}
}

func (n names) addFile(file *ast.File) {
	ast.Inspect(file, func(node ast.Node) bool {
		switch d := node.(type) {
		case *ast.FuncDecl:
			n.add(ownerOf(d, file), d.Name.Name)
			return false
		case *ast.ValueSpec:
			for _, name := range d.Names {
				n.add(file.Name.Name, name.Name)
			}
		case *ast.TypeSpec:
			n.add(file.Name.Name, d.Name.Name)
			ast.Inspect(d.Type, func(node ast.Node) bool {
				if field, ok := node.(*ast.Field); ok {
					for _, name := range field.Names {
						n.add(d.Name.Name, name.Name)
					}
				}
				return true
			})
		}
		return true
	})
}

func ownerOf(f *ast.FuncDecl, file *ast.File) string {
	if f.Recv != nil {
		for node := range ast.Preorder(f.Recv.List[0].Type) {
			if name, ok := node.(*ast.Ident); ok {
				return name.Name
			}
		}
	}
	return file.Name.Name
}

var (
	private  = regexp.MustCompile(`(^|/)(internal|cmd|examples|tests|bench)/`)
	goSpan   = regexp.MustCompile(`^[\w.]+($|[(\[]| = )`)
	exported = regexp.MustCompile(`\b(?:(\w+)\.)?([A-Z]+[a-z]\w*|TTL|CSV|JSON)\b`)
	// aboutInternals may name what no user can import.
	aboutInternals = []string{"docs/architecture.md", "docs/formats.md"}
	// foreign are packages and names from outside the module, and stored names that no Go field has.
	foreign = strings.Fields(`clock driver encoding filepath json kgo rapid runtime slog sql t time
		AbortIncompleteMultipartUpload Backlog CopyFrom FormatTableFormatV6 Host Origin Serdes TextUnmarshaler UserID`)
)

func TestNamesExist(t *testing.T) {
	public, all := names{}, names{}
	for path, code := range goFiles(t) {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, code, parser.SkipObjectResolution)
		must(t, err)
		all.addFile(file)
		if !private.MatchString(path) {
			public.addFile(file)
		}
	}
	for _, p := range manual(t) {
		known := public
		if slices.Contains(aboutInternals, p.name) {
			known = all
		}
		for _, span := range p.spans {
			if !goSpan.MatchString(span) {
				continue
			}
			for _, match := range exported.FindAllStringSubmatch(span, -1) {
				owner, name := match[1], match[2]
				if slices.Contains(foreign, cmp.Or(owner, name)) {
					continue
				}
				if known[owner] == nil && owner == strings.ToLower(owner) {
					owner = "" // a variable
				}
				if !known[owner][name] {
					t.Errorf("%s: there is no %s, in `%s`", p.name, match[0], span)
				}
			}
		}
	}
}
