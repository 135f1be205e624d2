package window

import (
	"errors"
	"fmt"
	"math"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/codec/wire"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/task/operator"
)

// Join defines an interval join: a pair matches if the right record's timestamp
// minus the left one's is within Lower and Upper, both included.
type Join[L, R any] struct {
	Lower, Upper int64
	Match        func(L, R)
	LateLeft     func(L, int64)
	LateRight    func(R, int64)
}

// waiting holds a key's records that may still find a partner.
type waiting struct {
	left, right side
	// swept is the watermark at which those that it had passed were last dropped.
	swept int64
}

// storedWaiting is the stored form of a waiting.
type storedWaiting[L, R any] struct {
	Left                  []stamped[L]
	Right                 []stamped[R]
	Swept                 int64
	LeftPaged, RightPaged *paged
}

const waitingName = "waiting"

// A key's records are dropped when it gets another, so its one timer matters only
// once it has gone quiet. That may fire up to maxSlack milliseconds late, which
// saves most firings, and lets many keys share a time. For a key that has been active, it may fire
// later by activeSlack times as much again.
const (
	maxSlack    = 4096
	activeSlack = 2
)

type joiner[K comparable, L, R any] struct {
	keyed *operator.Keyed[K]
	Join[L, R]
	keys  *state.Table[K, struct{}, waiting]
	due   *state.Timers[K]
	left  joinInput[K, L]
	right joinInput[K, R]
	// sweeps has the times of the timers.
	sweeps Grid
}

// A joinInput is what a join needs for the records of one side.
type joinInput[K comparable, T any] struct {
	pager[K]
	form rowForm[T]
	// keep is how long after its timestamp a record is kept.
	keep int64
	late func(T, int64)
	// current is the record that has just come, and partner one that it matches on the other side.
	current, partner T
	// visit matches a row of this side with the current record of the other.
	visit func(time int64, value []byte)
	row   rows
}

// IntervalJoin makes k the operator of a join.
func IntervalJoin[K comparable, L, R any](k *operator.Keyed[K], join Join[L, R]) {
	j := &joiner[K, L, R]{keyed: k, Join: join}
	packing := &waitingPacking[L, R]{paged: state.CodecFor[*paged](&k.Space.Core, waitingName)}
	j.keys = state.NewPackedValues[storedWaiting[L, R]](k.Space, waitingName, packing)
	j.due = state.NewTimers(k.Space, "due")
	// If a record type has been refused, that mistake need not be reported again.
	if _, err := k.Space.Declared(); err == nil {
		j.left = newJoinInput(k, "left", max(join.Upper, 0), join.LateLeft)
		j.right = newJoinInput(k, "right", max(-join.Lower, 0), join.LateRight)
		packing.left = j.left.form
		packing.right = j.right.form
	}
	j.sweeps.Slide = min(max(2*(j.left.keep+j.right.keep), 1), maxSlack)
	k.OnEventTime(j.due.Queue, j.onDue)

	var ts int64 // This is the timestamp of the current record.
	j.left.visit = func(time int64, value []byte) {
		if j.left.decode(k, value) {
			j.keyed.Time = max(ts, time)
			j.Match(j.left.partner, j.right.current)
		}
	}
	j.right.visit = func(time int64, value []byte) {
		if j.right.decode(k, value) {
			j.keyed.Time = max(ts, time)
			j.Match(j.left.current, j.right.partner)
		}
	}
	operator.KeyedInput(k, func(v L) {
		ts = j.keyed.Time
		if w := admit(j, &j.left, v); w != nil {
			j.left.add(&w.left, j.left.row)
			j.right.between(&w.right, ts+j.Lower, ts+j.Upper, j.right.visit)
		}
	}, nil)
	operator.KeyedInput(k, func(v R) {
		ts = j.keyed.Time
		if w := admit(j, &j.right, v); w != nil {
			j.right.add(&w.right, j.right.row)
			j.left.between(&w.left, ts-j.Upper, ts-j.Lower, j.left.visit)
		}
	}, nil)
}

func newJoinInput[K comparable, T any](k *operator.Keyed[K], name string, keep int64, late func(T, int64)) joinInput[K, T] {
	name = waitingName + "/" + name + " pages"
	form := newRowForm(state.CodecFor[T](&k.Space.Core, name))
	p := pager[K]{pages: state.NewPackedMaps[pageKey, []stamped[T]](k.Space, name, pagePacking[T]{form}), limits: limitsOf(k)}
	if !form.plain {
		p.recycler = new(state.Recycler)
	}
	return joinInput[K, T]{pager: p, form: form, keep: keep, late: late}
}

// decode sets partner, or fails the task.
func (in *joinInput[K, T]) decode(k *operator.Keyed[K], value []byte) bool {
	err := in.form.decode(value, &in.partner)
	if err != nil {
		k.Env.Fail(fmt.Errorf("state %q: %w", waitingName, err))
	}
	return err == nil
}

// admit makes v the current record and row of its input, and returns the key's records, which it
// is about to join. The result is nil if v is late.
func admit[K comparable, L, R, T any](j *joiner[K, L, R], in *joinInput[K, T], v T) *waiting {
	if !hasTime(j.keyed.Local) {
		return nil
	}
	watermark := j.keyed.Watermark()
	if j.keyed.Time < watermark {
		j.keyed.Env.Counts.Late++
		in.late(v, j.keyed.Time)
		return nil
	}
	in.current = v
	var err error
	in.row, err = in.form.appendRow(in.row[:0], j.keyed.Time, &in.current)
	if err != nil {
		j.keyed.Env.Fail(fmt.Errorf("state %q: %w", waitingName, err))
		return nil
	}

	w, existed := j.keys.Update(struct{}{})
	if !existed {
		j.wakeAfter(j.keyed.Time + in.keep)
		w.swept = watermark
	} else if watermark > w.swept {
		j.sweep(w, watermark)
	}
	if len(w.left.head)+len(w.right.head) > longHead {
		j.left.overflow(&w.left)
		j.right.overflow(&w.right)
	}
	return w
}

func (j *joiner[K, L, R]) wakeAfter(expiry int64) {
	j.due.Set(j.sweeps.lastStart(expiry) + j.sweeps.Slide - 1)
}

// sweep drops the records that the watermark has passed.
func (j *joiner[K, L, R]) sweep(w *waiting, watermark int64) {
	j.left.dropThrough(&w.left, passed(watermark, j.left.keep))
	j.right.dropThrough(&w.right, passed(watermark, j.right.keep))
	w.swept = watermark
}

// passed returns the latest timestamp of the records that need not be kept at a watermark.
func passed(watermark, keep int64) int64 { return max(watermark, math.MinInt64+keep) - keep }

func (j *joiner[K, L, R]) onDue(int64) {
	w, _ := j.keys.Update(struct{}{})
	j.sweep(w, j.keyed.Watermark())
	if w.left.empty() && w.right.empty() {
		j.keys.Delete(struct{}{})
		return
	}
	// A key that has had records since its timer was set will most likely get more, which sweep it too.
	j.wakeAfter(max(expiry(&w.left, j.left.keep), expiry(&w.right, j.right.keep)) + activeSlack*j.sweeps.Slide)
}

// expiry returns the watermark that passes all of a side.
func expiry(s *side, keep int64) int64 {
	if s.empty() {
		return operator.NoTime
	}
	return s.lastTime() + keep
}

// waitingPacking is the [state.Packing] between a waiting and a storedWaiting.
type waitingPacking[L, R any] struct {
	left  rowForm[L]
	right rowForm[R]
	paged *codec.Codec[*paged]
}

func (p *waitingPacking[L, R]) Append(dst []byte, w *waiting) ([]byte, error) {
	dst = wire.AppendArrayLen(dst, 5)
	dst, leftErr := p.left.appendStored(dst, w.left.head)
	dst, rightErr := p.right.appendStored(dst, w.right.head)
	dst = wire.AppendInt(dst, w.swept)
	dst, leftPagedErr := p.paged.Append(dst, &w.left.paged)
	dst, rightPagedErr := p.paged.Append(dst, &w.right.paged)
	return dst, errors.Join(leftErr, rightErr, leftPagedErr, rightPagedErr)
}

func (p *waitingPacking[L, R]) Decode(src []byte, w *waiting) error {
	in := wire.NewReader(src)
	if err := in.Array(5); err != nil {
		return err
	}
	*w = waiting{}
	var leftErr, rightErr, err error
	w.left.head, leftErr = p.left.readStored(&in)
	w.right.head, rightErr = p.right.readStored(&in)
	w.swept, err = state.ReadInt(&in)
	err = errors.Join(leftErr, rightErr, err)
	for _, s := range [...]*side{&w.left, &w.right} {
		stored, rawErr := in.Raw()
		err = errors.Join(err, rawErr, p.paged.Decode(stored, &s.paged))
	}
	return err
}
