package remote

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/location"
	"github.com/weir/weir/internal/cluster/transport"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/task/operator"
)

// Config holds the settings that both a leader and a worker have.
type Config struct {
	// Bind is the address at which the process takes connections.
	Bind     string
	Security transport.Security
	// Timeout is the silence after which a process counts as gone.
	Timeout time.Duration
	// Flags holds the values of the job's own flags, by name.
	Flags map[string]string
}

// listen binds the process's address.
func (c Config) listen(clk clock.Clock) (transport.Endpoint, *transport.Server, error) {
	build, err := thisBuild()
	if err != nil {
		return transport.Endpoint{}, nil, fmt.Errorf("cannot tell this build from others: %w", err)
	}
	endpoint := transport.Endpoint{Security: c.Security, Build: build, Timeout: c.Timeout, Clock: clk}
	server, err := endpoint.Listen(c.Bind)
	return endpoint, server, err
}

// thisBuild hashes the program, since its version would miss changes that were not committed.
var thisBuild = sync.OnceValues(func() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	return fmt.Sprintf("%.8x", sum.Sum(nil)), errors.Join(err, f.Close())
})

// An identity has a digest of each thing that a worker's job must have in common with the
// leader's. It holds digests because the values may be secret. All other settings reach the
// worker with each deployment.
type identity map[string][sha256.Size]byte

func identify(spec launch.Spec, flags map[string]string) (identity, error) {
	id, g := identity{}, spec.Graph.Stream
	var errs []error
	add := func(name string, value any) {
		text, err := json.Marshal(value)
		id[name] = sha256.Sum256(text)
		errs = append(errs, err)
	}
	folder := spec.Storage.Location(".")
	abs, err := location.Abs(folder, ".")
	if err == nil { // A plug-in's location need not be a path.
		folder = abs
	}
	add("the job's name", g.Name)
	add("--checkpoint-dir", folder)
	add("--backend", spec.Backend.Name())
	add("the pinned settings", spec.Pinned)
	for name, value := range flags {
		add("--"+name, []byte(value))
	}
	for name, value := range g.Parameters {
		add("--param "+name, []byte(value))
	}
	for i, node := range spec.Program.Nodes {
		facts := []any{i, node.Signature, g.Nodes[i].Description}
		for _, edge := range g.EdgesInto(graph.NodeID(i)) {
			facts = append(facts, edge, operator.DescribeEdge(g, edge))
		}
		add(fmt.Sprintf("operator %q", node.Signature.Name), facts)
	}
	return id, errors.Join(errs...)
}

// admit returns a refusal that lists how a worker's job differs from this one, or nil.
func (id identity) admit(worker identity) error {
	all := maps.Clone(id)
	maps.Copy(all, worker)
	differing := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return id[name] == worker[name] })
	if len(differing) == 0 {
		return nil
	}
	return transport.Refusal("its job and the worker's differ in " + strings.Join(differing, ", "))
}
