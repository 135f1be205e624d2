//go:build unix

package cluster

import (
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/control/api"
	"github.com/weir/weir/internal/testing/testserver"
)

// hasty settings keep the tests short. A process that they take for lost by mistake is one
// more fault.
var hasty = []string{"WEIR_HEARTBEAT_TIMEOUT=1500ms", "WEIR_SETTLE=200ms", "WEIR_CHECKPOINT_INTERVAL=100ms"}

func TestOnKubernetes(t *testing.T) {
	t.Parallel()
	k := startKubernetes(t)
	t.Run("manifests", func(t *testing.T) { checkManifests(t, k) })
	t.Run("exact output", func(t *testing.T) {
		r := newRig(t, append(hasty, "WEIR_LEASE_DURATION=3s", "WEIR_BACKEND=hashstore", "WEIR_STATE_MEMORY=64KiB", "WEIR_ALIGNMENT=unaligned")...)
		r.addCandidate(k)
		r.addCandidate(k)
		r.addWorker()
		r.heal("the start")
		r.addWorker()
		r.addWorker()
		r.heal("scaling to three")
		for i, f := range faults {
			r.suffer(r.workers[i], f, func() {})
			r.suffer(r.heal("a while"), f, func() {})
		}
		r.terminate(r.workers[0])
		leader := r.heal("scaling to two")

		r.terminate(leader)
		if !strings.Contains(leader.Log(), "stopping with a last checkpoint") {
			t.Error("the leader has taken no checkpoint")
		}
		r.terminate(r.heal("the leader's stop"))
		if holder := kubectl(t, k, "get", "lease", "weir-leader", "--output=jsonpath={.spec.holderIdentity}"); holder != "" {
			t.Errorf("%s still holds the lease", holder)
		}
	})
}

func checkManifests(t *testing.T, k *testserver.Kubernetes) {
	kubectl(t, k, "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--kustomize", manifests)
	for request, want := range map[string]string{
		"weir-coordinator update leases/weir-leader": "yes", "weir-coordinator get leases/other": "no", "weir-coordinator create leases": "no",
		"weir-coordinator delete leases/weir-leader": "no", "weir-coordinator list pods": "no", "weir-coordinator get secrets": "no", "weir-worker get leases/weir-leader": "no",
	} {
		words := strings.Fields(request)
		// A no is an error too.
		if got, err := k.Kubectl("auth", "can-i", words[1], words[2], "--namespace", namespace, "--as", "system:serviceaccount:"+namespace+":"+words[0]); got != want {
			t.Errorf("%s: got %q, want %q; %v", request, got, want, err)
		}
	}
	for _, role := range []string{"coordinator", "worker"} {
		var args []string
		must(t, json.Unmarshal([]byte(kubectl(t, k, "get", "deployment", "weir-"+role, "--output=jsonpath={.spec.template.spec.containers[0].args}")), &args))
		// It gets as far as the job's own flag only if it knows all others.
		if out, _ := example(t, nil, args...).CombinedOutput(); args[0] != role || !strings.Contains(string(out), "missing --brokers") {
			t.Errorf("%s: %s", args, out)
		}
	}
}

func TestOneLeaderAtAFixedAddress(t *testing.T) {
	t.Parallel()
	probes := testserver.FreeAddress(t)
	r := newRig(t, append(hasty, "WEIR_CLUSTER_TOKEN=weir-token-8Jc2", "WEIR_BACKEND=pebble")...)
	leader := r.addCandidate(nil)
	r.addWorker()
	r.addWorker("--probes", probes)
	r.heal("the start")
	probe := func(path string) string {
		resp, err := http.Get("http://" + probes + path)
		must(t, err)
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		must(t, err)
		return string(text)
	}
	r.await("a worker to be ready", func() bool { return probe(api.ReadyPath) == "joined\n" })
	r.await("the metrics of both workers", func() bool {
		m, _ := api.Get[api.Metrics](t.Context(), leader.api, api.MetricsPath) // it may be starting again
		return len(m.Chains) == 2 && len(m.Chains[1].Subtasks) == 2 && m.Chains[1].Subtasks[0].Rate > 0 && m.Chains[1].Subtasks[1].Rate > 0
	})

	for env, want := range map[string]string{"WEIR_BROKERS=127.0.0.1:1": "differ in --brokers", "WEIR_CLUSTER_TOKEN=other": "token is missing or wrong"} {
		stranger := example(t, append(r.env, env), "worker", "--coordinator", leader.address)
		if out, _ := stranger.CombinedOutput(); stranger.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), want) {
			t.Errorf("with %s: %v: %s", env, stranger.ProcessState, out)
		}
	}
	other := example(t, r.env, "worker", "--coordinator", leader.address)
	otherBuild(t, other)
	if out, _ := other.CombinedOutput(); other.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), "it runs another build") {
		t.Errorf("another build: %v: %s", other.ProcessState, out)
	}

	leader.down = true
	leader.Kill()
	r.await("a worker to be alone", func() bool { return probe(api.ReadyPath) == "no leader\n" && probe(api.HealthPath) == "alive\n" })
	leader.down = false
	r.heal("the leader's restart")
}

// otherBuild gives a command a program that differs by a byte at its end.
func otherBuild(t *testing.T, cmd *exec.Cmd) {
	// Another process writes it, or a fork of this one might still have it open when it starts.
	path := cmd.Dir + "/other"
	must(t, exec.Command("sh", "-c", `cp "$0" "$1" && echo >>"$1"`, cmd.Path, path).Run())
	cmd.Path = path
}

func TestMistakesInTheFlags(t *testing.T) {
	for args, want := range map[string]string{
		"coordinator --bind :6120":                         "needs TLS",
		"coordinator --lease-duration 5s":                  "no effect without --lease",
		"coordinator --lease weir --lease-duration 2.5s":   "whole seconds",
		"coordinator --settle -1s":                         "cannot be negative",
		"coordinator --heartbeat-timeout 1ms":              "at least 100ms",
		"coordinator --rewind":                             "nothing to rewind to",
		"coordinator --checkpoint-dir=":                    "needs a checkpoint folder",
		"coordinator one two":                              "at most one savepoint",
		"worker --coordinator 192.0.2.1:6120":              "needs TLS",
		"worker --coordinator localhost":                   "missing port",
		"worker --bind :6121 --cluster-plaintext":          "need --advertise",
		"worker --advertise 192.0.2.1:6121":                "needs TLS",
		"worker --advertise 127.0.0.1:0":                   "no address that another worker could dial",
		"worker --slots 0":                                 "must be from 1",
		"worker --parallelism 2":                           "unknown flag",
		"worker --cluster-cert missing --cluster-key gone": "for mutual TLS",
	} {
		cmd := example(t, []string{"WEIR_BROKERS=127.0.0.1:1", "WEIR_CHECKPOINT_DIR=state"}, strings.Fields(args)...)
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), want) {
			t.Errorf("%s: %v, want code 2 and %q: %s", args, cmd.ProcessState, want, out)
		}
	}
}

// BenchmarkHealing measures, with default settings, the time from a fault until the job runs
// without the process and has committed the output of all input up to that point.
func BenchmarkHealing(b *testing.B) {
	k, r := startKubernetes(b), newRig(b)
	r.addCandidate(k)
	r.addCandidate(k)
	for range 3 {
		r.addWorker()
	}
	worst := map[string]time.Duration{}
	for b.Loop() {
		for i, f := range faults {
			for _, role := range []string{"worker", "leader"} {
				p := r.heal("a while")
				if role == "worker" {
					p = r.workers[i]
				}
				began, unit := time.Now(), role+"-"+strings.Fields(f.name)[0]+"-s"
				r.suffer(p, f, func() { worst[unit] = max(worst[unit], time.Since(began)) })
			}
		}
	}
	for unit, took := range worst {
		b.ReportMetric(took.Seconds(), unit)
	}
}
