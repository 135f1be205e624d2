package operator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/base/safe"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/redistribute"
)

// Local is the base of operators with hooks, and with state that belongs to
// their subtasks rather than to keys.
type Local struct {
	Env    *Env
	Codecs []codec.Custom
	// OnOpen hooks run in order once the state is restored. OnClose hooks run in reverse order, but
	// only if the operator got as far as its OnOpen hooks.
	OnOpen  []func(context.Context) error
	OnClose []func() error
	// BeforeBarrier hooks emit what the operator has kept back. They run in order.
	BeforeBarrier []func() error

	// Time is the timestamp that records emitted now carry.
	Time            int64
	CurrentOperator CurrentOperator

	watermark int64
	// passedOn is the highest watermark that the operator has passed on.
	passedOn int64
	ports    []Port
	lists    []localList
	mistakes []error
	opened   bool
}

// A localList is a declared operator state, with the functions that encode and decode it.
type localList struct {
	snapshot.State
	save    func() ([][]byte, error)
	restore func([][]byte) error
}

// NewLocal returns an operator without states or inputs.
func NewLocal(env *Env, codecs []codec.Custom) *Local {
	return apart.Copy(Local{Env: env, Codecs: codecs, Time: NoTime, CurrentOperator: env.CurrentOperator(), watermark: NoTime, passedOn: NoTime})
}

// Input adds the next input, whose records go to process.
func Input[T any](l *Local, process func(T)) {
	l.ports = append(l.ports, func(v T, ts int64) {
		l.Time = ts
		l.CurrentOperator.Receive()
		process(v)
	})
}

// Advance implements [Advancer].
func (l *Local) Advance(watermark int64) int64 {
	l.watermark = watermark
	return l.passOn(watermark, l)
}

// passOn returns a watermark for the operator's output. Before the end of time it flushes op, which
// is the operator, since nothing may be emitted after that.
func (l *Local) passOn(watermark int64, op Flusher) int64 {
	if watermark == EndOfTime {
		op.Flush()
	}
	l.passedOn = watermark
	return watermark
}

// Flush implements [Flusher].
func (l *Local) Flush() {
	if l.passedOn == EndOfTime {
		return
	}
	for _, hook := range l.BeforeBarrier {
		l.runLate(hook)
	}
}

// runLate runs code that emits what has been kept back, which must not make that late.
func (l *Local) runLate(f func() error) {
	if l.Env.Failed() {
		return
	}
	if l.passedOn != NoTime {
		l.Time = max(l.Time, l.passedOn+1)
	}
	l.CurrentOperator.Enter()
	if err := f(); err != nil {
		l.Env.Fail(err)
	}
}

// Watermark returns the watermark of the input.
func (l *Local) Watermark() int64 { return l.watermark }

// Port implements [Operator].
func (l *Local) Port(input int) Port { return l.ports[input-1] }

// Mistake reports an error in the operator's definition.
func (l *Local) Mistake(err error) { l.mistakes = append(l.mistakes, err) }

// DeclareList declares a state of the subtask. A checkpoint stores the items
// that save returns, and restore gets the subtask's share of them.
func DeclareList[V any](l *Local, name string, kind snapshot.StateKind, save func() []V, restore func([]V)) {
	l.declareList(name, kind, erased.TypeFor[V](),
		func() erased.Slice { return erased.SliceOf(save()) },
		func(items erased.Slice) { restore(erased.As[V](items)) })
}

func (l *Local) declareList(name string, kind snapshot.StateKind, item *erased.Type, save func() erased.Slice, restore func(erased.Slice)) {
	plan, err := codec.NewPlan(item, l.Codecs...)
	switch {
	case err != nil:
		l.Mistake(fmt.Errorf("state %q: %w", name, err))
		return
	case l.opened:
		l.Env.Fail(fmt.Errorf("state %q is declared after the operator has started; declare it in the constructor", name))
	case slices.ContainsFunc(l.lists, func(o localList) bool { return o.Name == name }):
		l.Mistake(fmt.Errorf("state %q is declared twice", name))
	}
	l.lists = append(l.lists, localList{
		State: snapshot.State{Name: name, Kind: kind, Value: plan.Schema(), UpgradeValue: plan.Upgrade},
		save:  func() ([][]byte, error) { return encodeList(plan, item, save()) },
		restore: func(encoded [][]byte) error {
			items := item.Make(len(encoded))
			items.Len = len(encoded)
			for i := range encoded {
				if err := plan.Decode(encoded[i], item.At(items, i)); err != nil {
					return err
				}
			}
			restore(items)
			return nil
		},
	})
}

// encodeList encodes each item, and refuses a list that is too large for a checkpoint's metadata.
func encodeList(plan *codec.Plan, item *erased.Type, items erased.Slice) (encoded [][]byte, err error) {
	encoded = make([][]byte, items.Len)
	trusted := codec.TrialBytes
	for i := range encoded {
		encoded[i], err = plan.Append(nil, item.At(items, i))
		if err != nil {
			return nil, err
		}
		trusted -= len(encoded[i])
		if trusted < 0 {
			if err := checkSize(plan, snapshot.MaxEmbedded, item, items); err != nil {
				return nil, fmt.Errorf("its %d items are %w", items.Len, err)
			}
			trusted = math.MaxInt
		}
	}
	return encoded, nil
}

// checkSize returns an error if the values with which the items start take more than limit bytes together.
func checkSize(plan *codec.Plan, limit int, item *erased.Type, items erased.Slice) error {
	sizer := codec.Sizer{Limit: limit}
	for i := range items.Len {
		if err := sizer.Add(plan.Append(sizer.Scratch, item.At(items, i))); err != nil {
			return err
		}
	}
	return nil
}

// Signature returns what the operator has declared, and its mistakes.
func (l *Local) Signature() (snapshot.Signature, error) {
	var sig snapshot.Signature
	for _, list := range l.lists {
		sig.Local = append(sig.Local, list.State)
	}
	return sig, errors.Join(l.mistakes...)
}

// Open implements [Operator].
func (l *Local) Open() error {
	for _, list := range l.lists {
		if err := list.restore(l.share(list.State)); err != nil {
			return fmt.Errorf("state %q: %w", list.Name, err)
		}
	}
	l.opened = true
	for _, open := range l.OnOpen {
		if err := open(l.Env.Context); err != nil {
			return err
		}
	}
	return nil
}

// share returns the stored items of a state that go to this subtask.
func (l *Local) share(s snapshot.State) [][]byte {
	var before [][][]byte
	for _, lists := range l.Env.Stored().Lists {
		before = append(before, lists[s.Name])
	}
	switch {
	case len(before) == 0:
		return nil
	case s.Kind == snapshot.BroadcastState:
		return before[l.Env.Subtask%len(before)]
	case s.Kind == snapshot.UnionListState:
		return redistribute.Union(before, 1)[0]
	default:
		return redistribute.EvenSplit(before, l.Env.Parallelism)[l.Env.Subtask]
	}
}

// Snapshot implements [Operator].
func (l *Local) Snapshot(message.Barrier) (Snapshot, error) {
	var s Snapshot
	for _, list := range l.lists {
		items, err := list.save()
		if err != nil {
			return s, fmt.Errorf("state %q: %w", list.Name, err)
		}
		if s.Lists == nil {
			s.Lists = snapshot.Lists{}
		}
		s.Lists[list.Name] = items
	}
	return s, nil
}

// Close implements [Operator].
func (l *Local) Close() error {
	if !l.opened {
		return nil
	}
	closers := slices.Clone(l.OnClose)
	slices.Reverse(closers)
	return safe.CloseAll(closers)
}
