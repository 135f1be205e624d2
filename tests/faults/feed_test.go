package faults

import (
	"context"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
)

// disorder is how much older an event may be than those before it in its split.
const disorder = 20 * time.Millisecond

type event struct {
	ID, Key int
	Time    time.Time
}

// A feed is a replayable source. A position is an index into a split.
type feed struct {
	splits [][]event
	hooks  *hooks
	// burst, if set, is the number of events that a split yields per poll.
	burst   int
	endless bool
	// listEvery, if set, is the time between listings, which find one split each.
	listEvery time.Duration

	limit atomic.Int64 // the position up to which events have arrived
	read  atomic.Int64 // counts repeats too
}

func newFeed(h *hooks, splits, length, keys int) *feed {
	f := &feed{hooks: h, splits: make([][]event, splits)}
	random := rand.New(rand.NewPCG(uint64(splits), uint64(length)))
	for s := range f.splits {
		for i := range length {
			at := time.UnixMilli(int64(i) + random.Int64N(disorder.Milliseconds()))
			f.splits[s] = append(f.splits[s], event{s*length + i, random.IntN(keys), at})
		}
	}
	f.limit.Store(int64(length))
	return f
}

func (f *feed) all() []event { return slices.Concat(f.splits...) }

func (f *feed) Splits(_ context.Context, known []weir.Split[int]) (weir.Listing[int], error) {
	var l weir.Listing[int]
	n := len(f.splits)
	if f.listEvery > 0 && len(known)+1 < n {
		n, l.Again = len(known)+1, f.listEvery
	}
	for i := range n {
		l.Splits = append(l.Splits, weir.Split[int]{ID: strconv.Itoa(i), Endless: f.endless})
	}
	return l, f.hooks.pass("list")
}

func (f *feed) Open(_ context.Context, split weir.Split[int], _ func()) (weir.Reader[event, int], error) {
	i, err := strconv.Atoi(split.ID)
	if err != nil {
		return nil, err
	}
	if err := f.hooks.pass("open split"); err != nil {
		return nil, err
	}
	f.hooks.open.Add(1)
	return &feedReader{feed: f, events: f.splits[i], next: split.Position}, nil
}

type feedReader struct {
	*feed
	events []event
	next   int
	rested bool
}

func (r *feedReader) Read(out *weir.Collector[event]) error {
	if r.next == len(r.events) {
		return io.EOF
	}
	end := min(len(r.events), int(r.limit.Load()))
	if r.burst > 0 {
		// A poll that finds nothing lets the clock move on.
		r.rested = !r.rested
		if !r.rested {
			return nil
		}
		end = min(end, r.next+r.burst)
	}
	for more := true; more && r.next < end; {
		if err := r.hooks.pass("read"); err != nil {
			return err
		}
		r.read.Add(1)
		r.next++
		more = out.Emit(r.events[r.next-1])
	}
	return nil
}

func (r *feedReader) Position() int { return r.next }

func (r *feedReader) Close() error {
	r.hooks.open.Add(-1)
	return nil
}
