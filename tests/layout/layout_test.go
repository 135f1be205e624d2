// Package layout tests how the packages depend on each other.
package layout

import (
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

// layers lists packages from the top down. A name also covers those below it.
var layers = [][]string{
	{"/cmd", "/examples", "/bench", "/tests"},
	{"/cli", "/cluster", "/control", "/weirtest", "/connector"},
	{"/internal/chaos", "/internal/page", "/internal/plan", "/internal/role", "/internal/testcluster"},
	{""},
	{"/internal/remote"},
	{"/internal/scheduler", "/savepoint", "/internal/launch", "/internal/restore"},
	{"/internal/coordinator", "/internal/worker"},
	{"/internal/operator", "/internal/window", "/internal/exchange", "/internal/fault", "/internal/message", "/internal/shuffle"},
	{"/internal/state", "/internal/archive", "/internal/blob", "/internal/snapshot"},
}

func layerOf(path string) int {
	name := strings.TrimPrefix(path, module)
	for i, layer := range layers {
		if slices.ContainsFunc(layer, func(p string) bool { return name == p || p != "" && strings.HasPrefix(name, p+"/") }) {
			return i
		}
	}
	return len(layers)
}

func TestImportsPointDown(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"/...") {
		paths := strings.Fields(line)
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, module) && layerOf(imported) < layerOf(paths[0]) {
				t.Errorf("%s imports %s", paths[0], imported)
			}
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
