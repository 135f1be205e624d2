//go:build unix

package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/control/api"
	"github.com/weir/weir/internal/testing/testcert"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testutil"
)

const (
	manifests = "../../deploy/kubernetes"
	namespace = "pageviews"
)

var binDir string

func TestMain(m *testing.M) {
	var err error
	binDir, err = os.MkdirTemp("", "cluster")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

var buildExample = sync.OnceValues(func() (string, error) { return testserver.Build(binDir, "../../examples/pageviews") })

var must = testutil.NoError

// example returns a command with nothing of the test's environment.
func example(tb testing.TB, env []string, args ...string) *exec.Cmd {
	tb.Helper()
	program, err := buildExample()
	must(tb, err)
	cmd := exec.Command(program, args...)
	cmd.Dir = tb.TempDir()
	cmd.Env = append(slices.Clone(env), "TMPDIR="+cmd.Dir, "HOME="+cmd.Dir)
	return cmd
}

func kubectl(tb testing.TB, k *testserver.Kubernetes, args ...string) string {
	tb.Helper()
	out, err := k.Kubectl(append([]string{"--namespace", namespace}, args...)...)
	must(tb, err)
	return out
}

// startKubernetes returns a server with the manifests applied.
func startKubernetes(tb testing.TB) *testserver.Kubernetes {
	k := testserver.StartKubernetes(tb)
	kubectl(tb, k, "create", "namespace", namespace)
	kubectl(tb, k, "label", "namespace", namespace, "pod-security.kubernetes.io/warn=restricted")
	kubectl(tb, k, "apply", "--validate=strict", "--warnings-as-errors", "--kustomize", manifests)
	return k
}

// A rig is a job's processes and servers.
type rig struct {
	testing.TB
	*topics
	env                 []string // of all processes
	candidates, workers []*pod
}

// A pod is a process that is started again whenever it ends, unless it is down.
type pod struct {
	*testserver.Process
	command func() *exec.Cmd
	// address is where others dial it.
	address string
	// network is all that a cut parts it from. It still reaches S3 and Kafka, so it could do harm.
	network []*testserver.Proxy
	api     api.Client
	// down says that the test has done something to it.
	down bool
}

func newRig(tb testing.TB, env ...string) *rig {
	_, err := buildExample()
	must(tb, err)
	store, certificates := testserver.StartMinIO(tb), tb.TempDir()
	must(tb, testcert.Write(certificates))
	r, s := &rig{TB: tb, topics: startTopics(tb)}, testcert.In(certificates)
	r.env = slices.Concat(store.Env(), env, []string{
		"WEIR_BROKERS=" + r.address, "WEIR_CHECKPOINT_DIR=" + store.Bucket(tb) + "/state",
		"WEIR_CLUSTER_CERT=" + s.CertFile, "WEIR_CLUSTER_KEY=" + s.KeyFile, "WEIR_CLUSTER_CA=" + s.CAFile, "WEIR_CLUSTER_NAME=" + testcert.Name,
	})
	return r
}

func (r *rig) launch(p *pod) {
	process := testserver.Start(r, p.command())
	p.Process, p.down = process, false
	r.Cleanup(func() {
		if r.Failed() {
			r.Logf("%s\n%s", process.Args[1:], process.Log())
		}
	})
}

// proxy adds a way to a pod's network, and returns its address.
func (r *rig) proxy(p *pod, target string) string {
	p.network = append(p.network, testserver.StartProxy(r, target))
	return p.network[len(p.network)-1].Address()
}

// addCandidate starts a process that may lead. It runs for the Lease of the manifests under
// their Role, or stands alone if k is nil.
func (r *rig) addCandidate(k *testserver.Kubernetes) *pod {
	p, bind, control := new(pod), testserver.FreeAddress(r), testserver.FreeAddress(r)
	args, env := []string{"coordinator", "--bind", bind, "--listen", control}, r.env
	if k != nil {
		args = append(args, "--lease", "weir-leader")
		env = append(slices.Clone(env), "KUBECONFIG="+k.Config(r, r.proxy(p, k.Address), namespace, "weir-coordinator"))
	}
	var err error
	p.api, err = api.NewClient(control, "", nil)
	must(r, err)
	p.address, p.command = r.proxy(p, bind), func() *exec.Cmd { return example(r, env, args...) }
	r.candidates = append(r.candidates, p)
	r.launch(p)
	return p
}

func (r *rig) addWorker(flags ...string) {
	p, bind := new(pod), testserver.FreeAddress(r)
	p.address = r.proxy(p, bind)
	args := append([]string{"worker", "--slots", "1", "--bind", bind, "--advertise", p.address}, flags...)
	for _, c := range r.candidates {
		args = append(args, "--coordinator", r.proxy(p, c.address))
	}
	p.command = func() *exec.Cmd { return example(r, r.env, args...) }
	r.workers = append(r.workers, p)
	r.launch(p)
}

func (r *rig) signal(p *pod, s syscall.Signal) {
	r.Helper()
	must(r, p.Cmd.Process.Signal(s))
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	testserver.Eventually(r, what, func() bool {
		for _, p := range slices.Concat(r.candidates, r.workers) {
			if !p.down && p.Ended() {
				r.launch(p)
			}
		}
		return done()
	})
}

// leader returns the candidate whose job runs in just the workers that are not down, or nil.
func (r *rig) leader() *pod {
	var want []string
	for _, w := range r.workers {
		if !w.down {
			want = append(want, w.address)
		}
	}
	slices.Sort(want)
	for _, c := range r.candidates {
		if c.down {
			continue
		}
		status, _ := api.Get[api.Status](r.Context(), c.api, api.StatusPath) // it may be starting
		var got []string
		for _, task := range status.Tasks {
			got = append(got, task.Worker)
		}
		slices.Sort(got)
		if status.State == "running" && slices.Equal(slices.Compact(got), want) {
			return c
		}
	}
	return nil
}

// heal waits until the job runs on all that is not down, and has committed the output of
// all input up to then.
func (r *rig) heal(after string) (leader *pod) {
	r.Helper()
	r.await("the job to run after "+after, func() bool { leader = r.leader(); return leader != nil })
	r.await("the output after "+after, r.caughtUp())
	return leader
}

// terminate expects a clean end.
func (r *rig) terminate(p *pod) {
	r.Helper()
	p.down = true
	r.signal(p, syscall.SIGTERM)
	r.await("the end after SIGTERM", p.Ended)
	if p.ProcessState.ExitCode() != 0 {
		r.Fatalf("%s has ended with %v", p.Args[1], p.ProcessState)
	}
}

// A fault takes a pod down, and gives it back.
type fault struct {
	name         string
	strike, undo func(*rig, *pod)
}

func cut(cut bool) func(*rig, *pod) {
	return func(_ *rig, p *pod) {
		for _, proxy := range p.network {
			proxy.Cut(cut)
		}
	}
}

var faults = []fault{
	{"killed", func(_ *rig, p *pod) { p.Kill() }, func(*rig, *pod) {}},
	{"frozen", func(r *rig, p *pod) { r.signal(p, syscall.SIGSTOP) }, func(r *rig, p *pod) { r.signal(p, syscall.SIGCONT) }},
	{"cut off", cut(true), cut(false)},
}

// suffer calls healed when the job has got over a fault, and then undoes that.
func (r *rig) suffer(p *pod, f fault, healed func()) {
	r.Helper()
	what := fmt.Sprintf("a %s was %s", p.Args[1], f.name)
	p.down = true
	f.strike(r, p)
	r.heal(what)
	healed()
	f.undo(r, p)
	if p.Args[1] == "coordinator" {
		r.await("the deposed leader to end", p.Ended)
	}
	p.down = false
	r.heal(what + " and came back")
}
