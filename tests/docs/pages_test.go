package docs

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	table "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"

	"github.com/weir/weir/internal/testing/testutil"
)

// root is absolute, since a test changes the working folder.
var root, _ = filepath.Abs("../..")

// A page is what the tests need of a Markdown file.
type page struct {
	name    string // relative to root
	blocks  []block
	spans   []string // inline code
	links   []string
	anchors []string
}

type block struct {
	language, text string
	// file is what follows the language, as in "csv in/orders.csv".
	file string
	// section is the number of headings before the block.
	section int
}

func (b block) isProgram() bool {
	return b.language == "go" && strings.HasPrefix(b.text, "package main")
}

var must = testutil.NoError

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func manual(t *testing.T) (pages []page) {
	names := []string{"README.md", "CONTRIBUTING.md"}
	entries, err := os.ReadDir(filepath.Join(root, "docs"))
	must(t, err)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".md" {
			names = append(names, "docs/"+entry.Name())
		}
	}
	for _, name := range names {
		pages = append(pages, readPage(t, name))
	}
	return pages
}

var notInAnchors = regexp.MustCompile(`[^\pL\pN _-]`)

func readPage(t *testing.T, name string) page {
	p, source := page{name: name}, []byte(readFile(t, filepath.Join(root, name)))
	tree := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	must(t, ast.Walk(tree, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch n := node.(type) {
		case *ast.FencedCodeBlock:
			b := block{text: string(n.Lines().Value(source)), section: len(p.anchors)}
			if n.Info != nil {
				b.language, b.file, _ = strings.Cut(string(n.Info.Value(source)), " ")
			}
			p.blocks = append(p.blocks, b)
		case *ast.CodeBlock:
			p.blocks = append(p.blocks, block{language: "indented", text: string(n.Lines().Value(source)), section: len(p.anchors)})
		case *ast.CodeSpan:
			var span []byte
			for c := n.FirstChild(); c != nil; c = c.NextSibling() {
				span = append(span, c.(*ast.Text).Value(source)...)
			}
			p.spans = append(p.spans, oneLine(string(span)))
		case *ast.Link:
			p.links = append(p.links, string(n.Destination))
		case *ast.Image:
			p.links = append(p.links, string(n.Destination))
		case *ast.Heading:
			words := notInAnchors.ReplaceAllString(string(n.Lines().Value(source)), "")
			p.anchors = append(p.anchors, strings.ToLower(strings.ReplaceAll(words, " ", "-")))
		case *table.TableCell:
			if (name == "docs/flink.md" || name == "docs/kafka-streams.md") && n.PreviousSibling() == nil {
				return ast.WalkSkipChildren, nil // These are the other system's names and commands.
			}
		}
		return ast.WalkContinue, nil
	}))
	return p
}

func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }

func TestLinksResolve(t *testing.T) {
	for _, p := range append(manual(t), readPage(t, "examples/revenue/README.md")) {
		for _, link := range p.links {
			u, err := url.Parse(link)
			must(t, err)
			if u.IsAbs() {
				continue
			}
			target := p.name
			if u.Path != "" {
				target = filepath.Join(filepath.Dir(p.name), u.Path)
			}
			if _, err := os.Stat(filepath.Join(root, target)); err != nil {
				t.Errorf("%s: %s leads to no file", p.name, link)
			} else if u.Fragment != "" && !slices.Contains(readPage(t, target).anchors, u.Fragment) {
				t.Errorf("%s: %s leads to no heading", p.name, link)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	pages := manual(t)
	for _, p := range pages[1:] {
		if !slices.Contains(pages[0].links, p.name) {
			t.Errorf("the README has no link to %s", p.name)
		}
	}
}
