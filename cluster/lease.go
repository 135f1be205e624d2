package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// A lease elects the leader among the standbys. It only keeps them from fencing each other in
// turn. If two believe that they lead, it is the epoch in the storage that keeps output exact.
type lease struct {
	name     string
	duration time.Duration
	flags    *pflag.FlagSet
}

func (l *lease) declare(f *pflag.FlagSet) {
	l.flags = f
	f.StringVar(&l.name, "lease", "", "stand by until this process holds the Kubernetes Lease with this `NAME`")
	f.DurationVar(&l.duration, "lease-duration", 10*time.Second, "how long a standby waits for a silent leader")
}

func (l *lease) check() error {
	switch {
	case l.name == "" && l.flags.Changed("lease-duration"):
		return errors.New("--lease-duration has no effect without --lease")
	case l.duration < 2*time.Second || l.duration%time.Second != 0: // A Lease stores whole seconds.
		return errors.New("--lease-duration must be whole seconds, at least 2s")
	}
	return nil
}

// lock finds the API server and the namespace as kubectl does, also inside a pod.
func (l *lease) lock() (resourcelock.Interface, error) {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil)
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, err
	}
	config.Timeout = l.duration / 3 // One lost request must not lose the lease.
	config.QPS = -1                 // The election sets its own pace.
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, err
	}
	client, err := coordination.NewForConfig(config)
	host, _ := os.Hostname() // The name is only for people to read.
	return &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: l.name},
		Client:     client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()[:8]},
	}, err
}

// A candidate is this process in the election.
type candidate struct {
	lock    resourcelock.Interface
	elector *leaderelection.LeaderElector
	led     chan context.Context
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (l *lease) candidate(logger *slog.Logger) (*candidate, error) {
	lock, err := l.lock()
	if err != nil {
		return nil, err
	}
	c := &candidate{lock: lock, led: make(chan context.Context, 1)}
	c.ctx, c.cancel = context.WithCancel(logr.NewContext(context.Background(), logr.FromSlogHandler(logger.Handler())))
	c.elector, err = leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: l.duration, RenewDeadline: l.duration * 7 / 10, RetryPeriod: l.duration / 10,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(lead context.Context) { c.led <- lead }, OnStoppedLeading: func() {}},
	})
	return c, err
}

// elect waits for the lease, which is then renewed until resign: a job that is told to
// stop still leads during its last checkpoint.
func (c *candidate) elect(ctx context.Context) (lead context.Context, ok bool) {
	c.running.Go(func() { c.elector.Run(c.ctx) })
	select {
	case lead = <-c.led:
		return lead, true
	case <-ctx.Done():
		return nil, false
	}
}

// resign frees the lease, so that a standby need not wait for it to run out. The elector's
// ReleaseOnCancel is not used: it trusts what it saw last, and could free a successor's lease.
func (c *candidate) resign() {
	c.cancel()
	c.running.Wait()
	if !c.elector.IsLeader() {
		return
	}
	ctx := context.WithoutCancel(c.ctx) // Each request has a timeout of its own.
	record, _, err := c.lock.Get(ctx)
	if err == nil && record.HolderIdentity == c.lock.Identity() {
		record.HolderIdentity = ""
		_ = c.lock.Update(ctx, *record) // If this fails, the lease runs out by itself.
	}
}
