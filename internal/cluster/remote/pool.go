package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/weir/weir/internal/base/watchdog"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/cluster/transport"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/task/message"
)

// maxUnsettled limits how long workers that keep coming and going can make the job wait, as a
// multiple of [LeaderConfig.Settle].
const maxUnsettled = 5

var errStandby = errors.New("it is a standby")

// LeaderConfig sets up a [Pool].
type LeaderConfig struct {
	Config
	// Settle is how long the workers must stay the same before the job follows them.
	Settle time.Duration
	// Elect is as in [launch.Distribution].
	Elect func(context.Context) (context.Context, bool)
}

// A Pool holds the workers that have joined a leader. It implements [launch.Cluster].
type Pool struct {
	cfg    LeaderConfig
	job    identity
	term   string
	clock  clock.Clock
	logger *slog.Logger
	server *transport.Server

	roster     atomic.Pointer[launch.Roster]
	checkpoint atomic.Pointer[snapshot.ID] // checkpoint is the newest one triggered.

	mu      sync.Mutex
	report  func(message.Event) // report is nil while the process is a standby.
	changed func()
	members []*member
	stuck   map[*member][]watchdog.Stuck
	// The current run of changes to the members began at unsettled, and is over at settled.
	unsettled, settled time.Time
}

// Lead makes a job, when it is started, run its tasks in the workers that join the
// pool. The pool must be closed.
func Lead(job launch.Job, cfg LeaderConfig) (*Pool, error) {
	p := &Pool{cfg: cfg, term: rand.Text(), stuck: map[*member][]watchdog.Stuck{}}
	p.roster.Store(new(launch.Roster))
	p.checkpoint.Store(new(snapshot.ID))
	spec, err := launch.Distribute(job, launch.Distribution{Cluster: p, Elect: cfg.Elect})
	if err != nil {
		return nil, err
	}
	p.job, err = identify(spec, cfg.Flags)
	if err != nil {
		return nil, err
	}
	_, p.server, err = cfg.listen(spec.Clock)
	if err != nil {
		return nil, err
	}
	p.clock = spec.Clock
	p.logger = spec.Logger
	p.server.Serve(p.serve)
	return p, nil
}

// Addr returns where workers join.
func (p *Pool) Addr() net.Addr { return p.server.Addr() }

// Open implements [launch.Cluster].
func (p *Pool) Open(report func(message.Event), changed func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report, p.changed = report, changed
}

// Roster implements [launch.Cluster].
func (p *Pool) Roster() *launch.Roster { return p.roster.Load() }

// Stuck implements [launch.Cluster].
func (p *Pool) Stuck() (all []watchdog.Stuck) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, stuck := range p.stuck {
		all = append(all, stuck...)
	}
	return all
}

func (p *Pool) noteStuck(m *member, stuck []watchdog.Stuck) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stuck[m] = stuck
	if len(stuck) == 0 {
		delete(p.stuck, m)
	}
}

// serve admits a worker, and handles its connection until that ends.
func (p *Pool) serve(c *transport.Conn) error {
	m := newMember(p, newPost(c))
	hi, err := expect[hello](m.post)
	m.offer = hi.Offer
	if err == nil {
		err = errors.Join(p.job.admit(hi.Job), m.offer.Validate())
	}
	if err == nil {
		err = p.join(m)
	}
	if err != nil {
		if !errors.Is(err, errStandby) {
			p.logger.Warn("a worker is turned away", "from", c.Peer, "error", err)
		}
		return err
	}
	p.logger.Info("a worker has joined", "worker", m.offer.Name, "slots", m.offer.Slots)
	m.Close(m.serve())
	p.remove(m)
	if m.Leaving() {
		p.logger.Info("a worker has left", "worker", m.offer.Name)
	} else {
		p.logger.Warn("a worker is lost", "worker", m.offer.Name, "error", m.Lost())
	}
	return nil
}

func (p *Pool) join(m *member) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.report == nil {
		return errStandby
	}
	// It may be the same process, whose last connection has not timed out yet.
	if slices.ContainsFunc(p.members, func(other *member) bool { return other.offer.Name == m.offer.Name }) {
		return fmt.Errorf("it has a worker at %s already", m.offer.Name)
	}
	m.report = p.report
	m.send(welcome{p.term})
	p.members = append(p.members, m)
	p.publish(true)
	return nil
}

// leave notes that a member has asked for its tasks to be moved.
func (p *Pool) leave(m *member) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.leaving.Store(true)
	p.publish(false) // The worker is about to exit, so the job must not wait to settle.
}

// remove drops a member whose connection has ended.
func (p *Pool) remove(m *member) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.members = slices.DeleteFunc(p.members, func(other *member) bool { return other == m })
	delete(p.stuck, m)
	p.publish(!m.Leaving())
}

// publish gives the scheduler a new roster. If unsettles is set, the job waits for further changes
// before it acts on the roster. The caller holds the lock.
func (p *Pool) publish(unsettles bool) {
	if unsettles {
		now := p.clock.Now()
		if !now.Before(p.settled) {
			p.unsettled = now
		}
		p.settled = now.Add(min(p.cfg.Settle, p.unsettled.Add(maxUnsettled*p.cfg.Settle).Sub(now)))
	}
	roster := &launch.Roster{Settled: p.settled}
	for _, m := range p.members {
		roster.Members = append(roster.Members, m)
	}
	p.roster.Store(roster)
	p.changed()
}

// Close lets go of the workers, once the job has ended. If it has finished they end too;
// otherwise they look for another leader.
func (p *Pool) Close(jobFinished bool) {
	p.mu.Lock()
	members := slices.Clone(p.members)
	p.report = nil
	p.mu.Unlock()
	for _, m := range members {
		m.leaving.Store(true)
		if jobFinished {
			m.send(finished{})
		} else {
			m.Close(errors.New("it has ended"))
		}
	}
	for _, m := range members {
		<-m.Context().Done() // The worker hangs up once it has the message, or it times out.
	}
	p.server.Close()
}
