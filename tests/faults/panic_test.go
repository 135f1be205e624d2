package faults

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/memory"
	"github.com/weir/weir/storage"
)

// misbehaviours are the ways in which a call can go wrong, other than by a sound error.
var misbehaviours = map[string]func() error{
	"panics": func() error { panic("boom") },
	"exits": func() error {
		runtime.Goexit()
		return nil
	},
	"returns a nil pointer": func() error { return (*fs.PathError)(nil) },
}

type lockedStorage struct{ hookedStorage }

func (s lockedStorage) Lock() (func() error, error) {
	return func() error { return s.hooks.pass("unlock") }, s.hooks.pass("lock")
}

// remoteStorage moves several files side by side.
type remoteStorage struct{ lockedStorage }

func (s remoteStorage) Check(context.Context) error { return s.hooks.pass("check") }

func (remoteStorage) Folders(context.Context, string) ([]string, error) { return nil, nil }

var _ storage.Remote = remoteStorage{}

type hookedStrategy struct{ *hooks }

func (s hookedStrategy) NewCounter(*rand.Rand) restart.Counter {
	_ = s.pass("new counter")
	return s
}

func (s hookedStrategy) Fail(time.Time) (time.Duration, bool) {
	return time.Millisecond, s.pass("strategy") == nil
}

type hookedHandler struct{ *hooks }

func (h hookedHandler) Enabled(context.Context, slog.Level) bool  { return h.pass("log enabled") == nil }
func (h hookedHandler) Handle(context.Context, slog.Record) error { return h.pass("log") }
func (h hookedHandler) WithGroup(string) slog.Handler             { return h }

func (h hookedHandler) WithAttrs([]slog.Attr) slog.Handler {
	_ = h.pass("log with")
	return h
}

func (h *hooks) openStore(open opener) (statebackend.Store, error) {
	if err := h.pass("open store"); err != nil {
		return nil, err
	}
	store, err := open()
	return hookedStore{store, h}, err
}

type hookedStore struct {
	statebackend.Store
	*hooks
}

func (s hookedStore) Snapshot() (statebackend.Snapshot, error) {
	if err := s.pass("snapshot store"); err != nil {
		return nil, err
	}
	snapshot, err := s.Store.Snapshot()
	return hookedSnapshot{snapshot, s.hooks}, err
}

func (s hookedStore) Close() error { return errors.Join(s.Store.Close(), s.pass("close store")) }

type hookedSnapshot struct {
	statebackend.Snapshot
	*hooks
}

func (s hookedSnapshot) Close() error {
	return errors.Join(s.Snapshot.Close(), s.pass("close snapshot"))
}

// usePlugIns gives the rig a plug-in of every kind, around the backend that it has.
func (r *rig) usePlugIns() {
	r.cfg.Backend = aroundStores(r.cfg.Backend, r.openStore)
	r.cfg.Storage = remoteStorage{lockedStorage{hookedStorage{r.objects, r.hooks}}}
	r.cfg.Restart = hookedStrategy{r.hooks}
	r.cfg.Logger = slog.New(hookedHandler{r.hooks})
	r.cfg.Listeners = []execution.Listener{func(execution.Status) { _ = r.pass("listener") }}
	r.cfg.Checkpoints.Retain = 1
}

func TestMisbehavingCodeGivesAnExactResultOrAnError(t *testing.T) {
	// The value says whether the job ends with an error, rather than going on.
	for point, fatal := range map[string]bool{
		"list": false, "open split": false, "read": false, "map": false, "process": false,
		"recover": false, "open writer": false, "write": false, "prepare": false, "commit": false,
		"create epochs": false, "create checkpoints": false, "create data": false, "open checkpoints": false, "open data": false,
		"list epochs": false, "delete checkpoints": false, "delete data": false, "unlock": false,
		"open store": false, "snapshot store": false, "close snapshot": false, "close store": false,
		"listener": false, "log": false, "log enabled": false, "log with": false,
		"check": true, "lock": true, "strategy": true,
	} {
		for name, misbehave := range misbehaviours {
			t.Run(point+" "+name, func(t *testing.T) {
				t.Parallel()
				simulateOn(t, testbackend.OnDisk(), func(r *rig) {
					r.usePlugIns()
					if point == "open data" { // remote storage would have files this small inside the metadata
						r.cfg.Storage = hookedStorage{r.objects, r.hooks}
					}
					var struck atomic.Bool
					r.on(point, nth(1, func() error {
						struck.Store(true)
						return misbehave()
					}))
					err := r.runThroughARestart()
					equal(r, "the point was reached", struck.Load(), true)
					equal(r, "the job has failed", err != nil, fatal)
					r.finish()
				})
			})
		}
	}
}

// runThroughARestart runs the job to its end, with a restore from a checkpoint on the way.
func (r *rig) runThroughARestart() error {
	r.in.limit.Store(200)
	h, err := r.job().Start(r.Context())
	if err != nil {
		return err
	}
	for range 2 {
		settle()
		_, _ = h.Checkpoint(r.Context()) // it may be the one that is struck
	}
	r.on("committed", nth(1, fail))
	r.advance(300)
	_, _ = h.Checkpoint(r.Context())
	r.in.limit.Store(1 << 30)
	return h.Wait()
}

func TestStrategyThatCannotMakeACounterRefusesTheStart(t *testing.T) {
	simulate(t, func(r *rig) {
		r.use(memory.New())
		r.usePlugIns()
		r.on("new counter", misbehaviours["exits"])
		_, err := r.job().Start(r.Context())
		r.wantError(err, safe.ErrExited, "restart strategy", "NewCounter")
	})
}

func TestConstructorThatExitsIsAMistake(t *testing.T) {
	simulate(t, func(r *rig) {
		job := weir.NewJob("rig", r.cfg)
		byKey := weir.KeyBy(r.events(job, "in", r.in), func(e event) int { return e.Key })
		weir.Process(byKey, "exits", func(*weir.Setup[int, row]) weir.Processor[int, event, row] {
			runtime.Goexit()
			return nil
		})
		r.wantError(job.Run(r.Context()), safe.ErrExited, `"exits"`)
	})
}

func TestHungLoggerDelaysTheJobOnlyOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Logger = slog.New(hookedHandler{r.hooks})
		_, release := r.hold("log")
		defer release()
		r.on("process", nth(1, fail))
		r.on("commit", nth(1, fail))
		began := time.Now()
		equal(r, "restarts", r.finish().Restarts, 2)
		equal(r, "it has waited for one message", time.Since(began).Truncate(10*time.Second), 10*time.Second)
	})
}
