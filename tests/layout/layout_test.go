// Package layout tests how the packages depend on each other.
package layout

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/weir/weir"

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatalf("go list %v: %v", args, err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

// mayImport has, for each folder of internal, the others that it may import. Each folder's doc
// comment says the same. The empty name is package weir.
var mayImport = map[string][]string{
	"base":       {},
	"codec":      {"base"},
	"keygroup":   {"codec", "base"},
	"checkpoint": {"keygroup", "codec", "base"},
	"state":      {"checkpoint", "keygroup", "codec", "base"},
	"task":       {"state", "checkpoint", "keygroup", "codec", "base"},
	"execution":  {"task", "state", "checkpoint", "keygroup", "codec", "base"},
	"control":    {"codec", "base"},
	"cluster":    {"", "control", "execution", "task", "state", "checkpoint", "keygroup", "codec", "base"},
	"testing":    {"", "cluster", "control", "execution", "task", "state", "checkpoint", "keygroup", "codec", "base"},
}

// contracts are the public packages of plain data and plug-in interfaces. Anything may import
// them, so they know nothing of the engine.
var contracts = []string{"checkpoint", "codec", "execution", "graph", "restart", "statebackend", "storage"}

// partOf returns the top-level folder of a package, or its folder in internal.
func partOf(path string) (name string, internal bool) {
	name = strings.TrimPrefix(strings.TrimPrefix(path, module), "/")
	name, internal = strings.CutPrefix(name, "internal/")
	name, _, _ = strings.Cut(name, "/")
	return name, internal
}

func allowed(importer, imported string) bool {
	from, fromInternal := partOf(importer)
	to, toInternal := partOf(imported)
	switch {
	case from == to && fromInternal == toInternal, !toInternal && slices.Contains(contracts, to):
		return true
	case fromInternal && (toInternal || to == ""):
		return slices.Contains(mayImport[from], to)
	case fromInternal:
		return imported == module+"/savepoint/settings"
	case slices.Contains(contracts, from):
		return toInternal && (to == "keygroup" || slices.Contains(mayImport["keygroup"], to))
	case from == "connector", from == "table":
		return to == "" || to == "table" // they show what the public API allows
	}
	return !toInternal || to != "testing" || from == "weirtest" || from == "bench"
}

func TestImportsKeepToTheLayers(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"/...") {
		paths := strings.Fields(line)
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, module) && !allowed(paths[0], imported) {
				t.Errorf("%s imports %s", paths[0], imported)
			}
		}
	}
}

func TestEachPartSaysWhatItMayImport(t *testing.T) {
	folders, err := os.ReadDir("../../internal")
	if err != nil {
		t.Fatal(err)
	}
	for _, folder := range folders {
		parts, ok := mayImport[folder.Name()]
		if !ok {
			t.Errorf("internal/%s is no part of the architecture", folder.Name())
			continue
		}
		doc, err := exec.Command("go", "doc", module+"/internal/"+folder.Name()).Output()
		if err != nil {
			t.Fatal(err)
		}
		_, rule, found := strings.Cut(strings.Join(strings.Fields(string(doc)), " "), " import ")
		if !found || !strings.Contains(rule, "every folder") && slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(rule, p) }) {
			t.Errorf("the doc comment of internal/%s does not say that it may import %q", folder.Name(), parts)
		}
	}
}

func TestPlainJobLinksNothingHeavy(t *testing.T) {
	for _, dep := range goList(t, "-deps", module, module+"/connector/file") {
		for _, heavy := range []string{"pebble", "protobuf", "cobra", "minio", "aws-sdk", "franz-go", "pgx", "grpc", "k8s.io"} {
			if strings.Contains(dep, heavy) {
				t.Errorf("a job with only the file connector links %s", dep)
			}
		}
	}
}

func TestOnlyPackageClusterBringsKubernetesAndGRPC(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"/...") {
		name, deps, _ := strings.Cut(strings.TrimPrefix(line, module), " ")
		clustered := name == "/cluster" || name == "/examples/pageviews"
		if strings.Contains(deps, "k8s.io/") != clustered {
			t.Errorf("%s links Kubernetes code: %t", name, !clustered)
		}
		if strings.Contains(deps, "google.golang.org/grpc") && !clustered && name != "/bench" && !strings.HasPrefix(name, "/internal/") {
			t.Errorf("%s links gRPC", name)
		}
	}
}
