package remote

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/cluster/transport"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/task/fault"
)

// searchPause is the average pause between two rounds of the search for a leader.
const searchPause = 200 * time.Millisecond

// errFinished ends a session because the job has finished.
var errFinished = errors.New("the job has finished")

// WorkerConfig sets up an [Agent].
type WorkerConfig struct {
	Config
	// Advertise is the address at which other workers reach this one, if it is not Bind.
	Advertise string
	// Leaders are the addresses of the leader and its standbys. They are tried in turn, each at
	// all the IP addresses that its name resolves to.
	Leaders []string
	Slots   int
}

// An Agent is a worker process's side of the cluster. It runs the tasks that the leader gives it.
type Agent struct {
	cfg      WorkerConfig
	spec     launch.Spec
	hello    hello
	endpoint transport.Endpoint
	server   *transport.Server
	links    links
	session  atomic.Pointer[session] // session is nil unless the worker is a member.
	sessions int
	// complaints has the last error that was logged for each address.
	complaints map[string]string
}

// NewAgent binds the worker's address. [Agent.Run] must be called next, and frees the address.
func NewAgent(job launch.Job, cfg WorkerConfig) (a *Agent, err error) {
	a = &Agent{cfg: cfg, complaints: map[string]string{}}
	a.spec, err = launch.Distribute(job, launch.Distribution{})
	if err != nil {
		return nil, err
	}
	a.hello.Job, err = identify(a.spec, cfg.Flags)
	if err != nil {
		return nil, err
	}
	a.endpoint, a.server, err = cfg.listen(a.spec.Clock)
	if err != nil {
		return nil, err
	}
	a.hello.Offer = graph.Worker{Name: cfg.Advertise, Slots: cfg.Slots}
	if cfg.Advertise == "" {
		a.hello.Offer.Name = a.server.Addr().String()
	}
	a.spec.Logger = a.spec.Logger.With("worker", a.Name())
	a.server.Serve(a.servePeer)
	return a, nil
}

// Name returns the address by which the cluster knows the worker.
func (a *Agent) Name() string { return a.hello.Offer.Name }

// Addr returns the address that the worker has bound.
func (a *Agent) Addr() net.Addr { return a.server.Addr() }

// Joined reports whether a leader has the worker as a member.
func (a *Agent) Joined() bool { return a.session.Load() != nil }

// Run works for one leader after another, until the job has finished or one refuses
// the worker. When ctx ends, it has the job take a checkpoint and move its tasks elsewhere.
func (a *Agent) Run(ctx context.Context) (err error) {
	defer a.server.Close()
	defer func() { err = errors.Join(err, safe.Call(a.spec.Disconnect)) }()
	if err := safe.Call(func() error { return a.spec.CheckStorage(ctx) }); err != nil {
		return fmt.Errorf("%s: %w", launch.StorageName, err)
	}
	a.spec.Faults = fault.From(ctx)
	release, err := a.spec.AcquireScratch()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()
	// After a request to stop, the tasks go on for the grace period, so that they can be moved.
	work, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer abandon(nil)
	helpers.Go(func() { a.spec.Watchdog.Run(work) })
	helpers.Go(func() {
		select {
		case <-ctx.Done():
			if sleep(work, a.spec.Clock, a.spec.Grace) {
				abandon(fmt.Errorf("no last checkpoint within the grace period of %v", a.spec.Grace))
			}
		case <-work.Done():
		}
	})

	for ; ctx.Err() == nil; sleep(ctx, a.spec.Clock, searchPause/2+rand.N(searchPause)) {
		err := a.search(work, ctx)
		if errors.Is(err, errFinished) {
			a.spec.Logger.Info("the job has finished")
			return nil
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(work)
}

// search tries each address once, and works for the leader if it finds one. An error means that
// the worker must end.
func (a *Agent) search(work, stopping context.Context) error {
	for _, name := range a.cfg.Leaders {
		host, port, _ := net.SplitHostPort(name)
		addresses, err := net.DefaultResolver.LookupHost(stopping, host)
		if err != nil && stopping.Err() == nil {
			a.complain(name, err)
		}
		for _, address := range addresses {
			address = net.JoinHostPort(address, port)
			err := a.visit(work, stopping, address, host)
			switch {
			case errors.Is(err, errFinished), errors.Is(err, errNotShared):
				return err
			case errors.As(err, new(transport.Refusal)):
				return fmt.Errorf("the leader at %s refuses this worker: %w", address, err)
			case stopping.Err() != nil:
				return nil //nolint:nilerr // The visit was broken off on purpose.
			}
			a.complain(address, err)
		}
	}
	return nil
}

// complain logs why an address has no leader, unless that was its last error too.
func (a *Agent) complain(address string, err error) {
	if a.complaints[address] != err.Error() {
		a.complaints[address] = err.Error()
		a.spec.Logger.Warn("looking for the leader", "tried", address, "error", err)
	}
}

// visit joins the leader at an address, and works for it until the session ends. It returns why
// joining has failed, or why the session has ended.
func (a *Agent) visit(work, stopping context.Context, address, host string) error {
	ctx, cancel := context.WithCancel(work)
	defer cancel()
	// Until the worker has joined it has no tasks to move, so a request to stop ends the visit.
	ignoreStop := context.AfterFunc(stopping, cancel)
	defer ignoreStop()
	c, done, err := a.endpoint.Dial(ctx, address, host)
	if err != nil {
		return err
	}
	defer done()
	p := newPost(c)
	p.send(a.hello)
	w, err := expect[welcome](p)
	if err != nil {
		return err
	}
	ignoreStop()
	clear(a.complaints)
	a.spec.Logger.Info("joined", "leader", address, "slots", a.cfg.Slots)
	s := a.newSession(p, w.Term)
	a.session.Store(s)
	defer a.session.Store(nil)
	defer context.AfterFunc(stopping, s.leave)()
	return s.run()
}

// servePeer takes a connection from another worker.
func (a *Agent) servePeer(c *transport.Conn) error {
	greeting, err := newPost(c).receive(maxGreeting)
	if err != nil {
		return err
	}
	switch greeting := greeting.(type) {
	case linkID:
		if greeting.Listener != a.Name() {
			return fmt.Errorf("the worker there goes by %s", a.Name())
		}
		l, err := a.links.await(c.Context(), greeting)
		if err != nil {
			return err
		}
		return l.run(c)
	case fetch:
		if s := a.session.Load(); s != nil && s.term == greeting.Term {
			return s.network.servePart(c, greeting)
		}
		return errors.New("it has lost its leader")
	}
	return transport.Refusal("that is the address of a worker")
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, clk clock.Clock, d time.Duration) bool {
	timer := clk.Timer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
