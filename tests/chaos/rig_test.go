package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/codec"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/fault"
	shuffling "github.com/weir/weir/internal/task/shuffle"
	"github.com/weir/weir/internal/testing/chaos"
	"github.com/weir/weir/weirtest"
)

// hangAfter is the real time that a seed may take. It needs a fraction of a second.
const hangAfter = time.Minute

// A rig is all that outlives the processes of one trial.
type rig struct {
	*topology
	trial   *chaos.Trial
	ledgers []*ledger
	readers atomic.Int64

	restarts int
	result
}

type result struct {
	chaos.Outcome
	checkpoints, withInFlight int
	regional                  int // failovers that spared some tasks
	lostPartitions, loops     int
	// unexplained is a failure that no fault accounts for. A restart might hide it.
	unexplained error
}

// run takes a topology through a schedule, and fails the test on any finding.
func run(t *testing.T, top *topology, s chaos.Schedule) result {
	t.Helper()
	r := &rig{topology: top, trial: &chaos.Trial{Schedule: s, Patience: 20 * time.Second}}
	// An aligned barrier may wait for all of an async operator's calls, five to the
	// millisecond. With a shorter timeout no checkpoint would ever complete.
	for _, n := range top.nodes {
		if strings.HasPrefix(n.name, "async") || strings.HasPrefix(n.name, "unordered") {
			r.trial.Takes += time.Duration(len(n.want)) * 20 * time.Microsecond
		} else if strings.HasPrefix(n.name, "loop") {
			r.loops++
			r.trial.Takes += time.Duration(len(n.want)) * 60 * time.Microsecond
		}
	}
	r.trial.Build, r.trial.Config.Listeners = r.build, []execution.Listener{r.watch}
	if top.atLeastOnce {
		r.trial.Config.Checkpoints.Alignment = checkpoint.AtLeastOnce
	}
	if os.Getenv("WEIR_CHAOS_LOG") != "" {
		r.trial.Config.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	r.trial.Config.Schedule = top.schedule
	r.trial.Config.Codecs = []codec.Custom{totalCodec(func() error { return r.trial.Strike(chaos.Codec) })}
	disturb := func() error { return r.trial.Strike(chaos.Publish) }
	for _, s := range top.sinks {
		r.ledgers = append(r.ledgers, &ledger{buffers: s.buffers, durable: r.trial.Durable, disturb: disturb, txns: map[weir.TxnID]*txn{}})
	}
	err := chaos.Bubble(t, hangAfter, func(*testing.T) (err error) {
		r.Outcome, err = r.trial.Run()
		if err != nil {
			return err
		}
		return r.check()
	})
	if err != nil {
		t.Fatalf("%v\n\n%v\n%s", err, top, s.Describe(r.trial.Progress()))
	}
	return r.result
}

func (r *rig) build(job *weir.Job) {
	w := &wiring{job: job, streams: map[*node]stream{}, feed: func(splits [][]record, sideBySide bool) weir.Source[record, int] {
		return feed{weirtest.Records(splits...), sideBySide, &r.readers, r.lull}
	}}
	if r.trial != nil {
		w.process = len(r.trial.Progress().Starts)
	}
	for _, n := range r.nodes {
		w.streams[n] = n.build(w)
		if n.blocking {
			w.streams[n] = w.streams[n].Blocking()
		}
	}
	for i, s := range r.sinks {
		weir.To(s.edge.apply(w.streams[s.from]), s.name, r.ledgers[i].sink(s))
	}
}

func (r *rig) watch(s execution.Status) {
	if n := len(s.Failures); s.Restarts > r.restarts && n > 0 && s.Failures[n-1].Tasks < len(s.Attempts) {
		r.regional++
	}
	if _, lost := errors.AsType[*shuffling.Lost](s.Err); lost && s.Restarts > r.restarts {
		r.lostPartitions++
	}
	r.restarts = s.Restarts
	r.explain(s.Err)
}

func (r *rig) explain(err error) {
	if err == nil || errors.Is(err, chaos.ErrInjected) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, checkpoint.ErrTimeout) {
		return
	}
	if r.trial != nil && slices.ContainsFunc(r.trial.Progress().Fired, func(f chaos.Fired) bool { return explains(f.Kind, err) }) {
		return
	}
	r.unexplained = cmp.Or(r.unexplained, fmt.Errorf("no fault explains this failure: %w", err))
	if r.trial != nil {
		r.trial.Violate(r.unexplained)
	}
}

// explains reports whether a kind of fault can lead to an error that does not wrap [chaos.ErrInjected].
func explains(k chaos.Kind, err error) bool {
	switch k.Do {
	case chaos.Fail:
		// The fault that loses a partition strikes one of its readers, and others may notice first.
		_, lost := errors.AsType[*shuffling.Lost](err)
		return lost && k.At == chaos.At(fault.Fetch)
	case chaos.Panic:
		return strings.Contains(err.Error(), "panic")
	case chaos.Exit:
		return strings.Contains(err.Error(), "exit")
	case chaos.Fence:
		return errors.Is(err, checkpoint.ErrFenced)
	case chaos.LoseFolder, chaos.LoseNewest:
		return errors.Is(err, snapshot.ErrDamaged)
	default:
		return false
	}
}

func (r *rig) check() error {
	for _, status := range r.Statuses {
		r.checkpoints += status.Checkpoints.Completed
		for _, c := range status.Checkpoints.History {
			if c.Err == nil && c.InFlight > 0 {
				r.withInFlight++
			}
		}
	}
	errs := []error{r.unexplained}
	for i, s := range r.sinks {
		if err := errors.Join(r.ledgers[i].verdict(), r.compare(s.from.want, r.ledgers[i].committed)); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", s.name, err))
		}
	}
	for name, want := range r.collected {
		got := 0
		for _, lists := range r.Last.Operator(name).Lists {
			got += len(lists["seen"])
		}
		if got < want || got > want && !r.atLeastOnce {
			errs = append(errs, fmt.Errorf("%s ends with %d items, want %d", name, got, want))
		}
	}
	for name, want := range r.heard {
		for subtask, lists := range r.Last.Operator(name).Lists {
			if got := len(lists["heard"]); got != want {
				errs = append(errs, fmt.Errorf("subtask %d of %s has heard %d timestamps, want %d", subtask, name, got, want))
			}
		}
	}
	if n := r.readers.Load(); n != 0 {
		errs = append(errs, fmt.Errorf("%d readers are still open", n))
	}
	return errors.Join(errs...)
}

func (r *rig) compare(want, got []record) error {
	surplus := map[record]int{}
	for _, x := range got {
		surplus[x]++
	}
	for _, x := range want {
		surplus[x]--
	}
	maps.DeleteFunc(surplus, func(_ record, n int) bool { return n == 0 || n > 0 && r.atLeastOnce })
	if len(surplus) == 0 {
		return nil
	}
	wrong := slices.SortedFunc(maps.Keys(surplus), func(a, b record) int { return cmp.Or(a.At-b.At, a.Key-b.Key, a.Value-b.Value) })
	var first []string
	for _, x := range wrong[:min(len(wrong), 6)] {
		first = append(first, fmt.Sprintf("%+v by %+d", x, surplus[x]))
	}
	return fmt.Errorf("%d records are committed, want %d; %d counts are off: %s", len(got), len(want), len(wrong), strings.Join(first, ", "))
}
