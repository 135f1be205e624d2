package released

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/codec"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend"
)

// The job reads the numbers below all, each stamped with as many milliseconds. It was
// interrupted after half.
const half, all = 150, 300

// These go by the clock of a synctest bubble.
var (
	midnight  = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	alarm     = midnight.Add(20 * time.Second)
	inputEnds = midnight.Add(30 * time.Second)
)

var errInterrupted = errors.New("interrupted")

// A run is one process of the job.
type run struct {
	// interrupted has it read half of the input, get stuck with some, and fail to commit.
	interrupted bool

	mu        sync.Mutex
	committed []string
}

func config(backend statebackend.Backend, dir string, parallelism int) weir.Config {
	cfg := weir.Config{
		CheckpointDir: dir, Parallelism: parallelism, MaxParallelism: 8,
		Checkpoints: checkpoint.Config{Interval: time.Hour, Alignment: checkpoint.Unaligned},
		Backend:     backend, RestoreBackends: backends,
		Restart: restart.None{}, Logger: slog.New(slog.DiscardHandler),
		Codecs: []codec.Custom{codec.Versioned("sealed", 2,
			func(dst []byte, v sealed) ([]byte, error) { return append(dst, v.text...), nil },
			func(src []byte, _ int) (sealed, error) { return sealed{string(src)}, nil })},
	}
	if backend.OnDisk() {
		cfg.StateMemory = 64 << 10 // so that some state is in the cache, and some in tables
	}
	return cfg
}

func (r *run) job(cfg weir.Config) *weir.Job {
	job := weir.NewJob("released", cfg)
	job.Pin("unit", "ms")
	job.Artifact("greeting", "testdata/artifact.txt")
	in := weir.From(job, "in", numbers{r}).Parallelism(1).EventTime(func(i int) time.Time { return time.UnixMilli(int64(i)) }, 20*time.Millisecond)
	lines := weir.ProcessBroadcast(weir.KeyBy(in, func(i int) string { return fmt.Sprint("key", i%3) }), in, "keep", newKeeper).Union(
		weir.Transform(in, "hoard", newHoarder).Parallelism(1), windows(in), r.underWay(in))
	weir.To(lines, "out", weir.CommitFunc(func(_ context.Context, _ weir.TxnID, lines []string) error {
		if r.interrupted {
			return errInterrupted
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.committed = append(r.committed, lines...)
		return nil
	}))
	return job
}

func (r *run) output() []string { return slices.Sorted(slices.Values(r.committed)) }

type numbers struct{ *run }

func (numbers) Splits(context.Context, []weir.Split[int]) (weir.Listing[int], error) {
	return weir.Listing[int]{Splits: []weir.Split[int]{{ID: "only"}}}, nil
}

func (n numbers) Open(_ context.Context, at weir.Split[int], _ func()) (weir.Reader[int, int], error) {
	if n.interrupted {
		return &counter{at.Position, half}, nil
	}
	return &counter{at.Position, all}, nil
}

type counter struct{ next, end int }

func (c *counter) Read(out *weir.Collector[int]) error {
	for more := true; more && c.next < c.end; c.next++ {
		more = out.Emit(c.next)
	}
	if c.next == all && time.Now().After(inputEnds) {
		return io.EOF
	}
	return nil
}

func (c *counter) Position() int { return c.next }
func (c *counter) Close() error  { return nil }

// windows has each of the operators behind windows, with keys of each kind, and a join.
func windows(in weir.Stream[int]) weir.Stream[string] {
	type pair struct {
		Odd  bool
		Rest uint8
	}
	keyed := weir.KeyBy(in, func(i int) int { return i % 3 })
	add := func(a, b int) int { return a + b }
	sum := func(name string, w weir.Windowed[int, int]) weir.Stream[string] {
		return weir.Map(weir.Aggregate(w, name, add, add), func(r weir.Result[int, int]) string {
			return fmt.Sprint(name, " ", r.Key, r.Window.Start.UnixMilli(), r.Window.End.UnixMilli(), r.Value)
		})
	}
	buffered := weir.ProcessWindow(weir.KeyBy(in, func(i int) pair { return pair{i%2 == 1, uint8(i % 3)} }).Tumbling(time.Second), "buffered",
		func(c *weir.Context[pair, string], _ weir.Window, records iter.Seq[int]) error {
			c.Emit(fmt.Sprint("buffered ", c.Key(), slices.Collect(records)))
			return nil
		})
	rare := weir.KeyBy(weir.Filter(in, func(i int) bool { return i%40 == 0 }).Parallelism(1), func(int) bool { return true })
	return buffered.Union(
		sum("tumbling", keyed.Tumbling(100*time.Millisecond)),
		sum("sliding", keyed.Sliding(200*time.Millisecond, 100*time.Millisecond)),
		sum("sessions", keyed.Sessions(time.Second)),
		sum("calendar", keyed.Calendar(weir.Day, time.UTC)),
		sum("counted", keyed.SlidingCount(40, 20)),
		weir.IntervalJoin(rare, rare, "join", time.Millisecond, 100*time.Millisecond, func(l, r int) string { return fmt.Sprint("join ", l, r) }))
}

// underWay has records wait in a queue, in calls and in a loop.
func (r *run) underWay(in weir.Stream[int]) weir.Stream[string] {
	some := weir.Filter(in, func(i int) bool { return i%10 == 0 }).Parallelism(1)
	queued := weir.ProcessFunc(weir.KeyBy(some, func(i int) int { return i % 4 }), "slow", func(c *weir.Context[int, string], sum weir.Value[int], i int) error {
		time.Sleep(400 * time.Millisecond)
		sum.Set(sum.Get() + i)
		c.Emit(fmt.Sprint("slow ", i, sum.Get()))
		return nil
	})
	called := weir.Async(some, "call", weir.AsyncOptions{}, func(ctx context.Context, i int) (string, error) {
		if r.interrupted && i >= 100 {
			<-ctx.Done()
			return "", ctx.Err()
		}
		return fmt.Sprint("call ", i), nil
	})
	type lap struct{ Start, Done int }
	first := weir.Map(weir.Filter(some, func(i int) bool { return i < 40 }), func(i int) lap { return lap{i, 0} })
	looped := weir.Loop(first, "laps", func(s weir.Stream[lap]) (weir.Stream[lap], weir.Stream[string]) {
		next := weir.Map(s, func(l lap) lap { time.Sleep(50 * time.Millisecond); return lap{l.Start, l.Done + 1} })
		last := weir.Filter(next, func(l lap) bool { return l.Done == 100 })
		return weir.Filter(next, func(l lap) bool { return l.Done < 100 }), weir.Map(last, func(l lap) string { return fmt.Sprint("loop ", l) })
	})
	return queued.Union(called, looped)
}

// A sample has each kind of value that package codec stores.
type sample struct {
	Int     int16
	Uint    uint64
	Float   float32
	Complex complex128
	Text    string
	Bytes   []byte
	Array   [2]bool
	Map     map[string][]int
	Pointer **int
	UTC     time.Time
	Zoned   time.Time
	Level   slog.Level
	Sealed  sealed
}

type sealed struct{ text string }

func sampleOf(i int) sample {
	return sample{
		int16(-i), 1<<63 + uint64(i), 0.1, complex(1, -2), "é", []byte{0, 255}, [2]bool{true}, map[string][]int{"a": {i}, "b": nil}, new(*int),
		time.Unix(int64(i), 1).UTC(), time.Unix(0, 0).In(time.FixedZone("east", 3600)), slog.LevelWarn, sealed{"inside"},
	}
}

// A keeper has each kind of keyed state, and writes all of it out.
type keeper struct {
	first          weir.Value[sample]
	sum, most      weir.Accumulator[int, int]
	list, recent   weir.List[int]
	entries        weir.OrderedMap[int, string]
	rules          *weir.BroadcastMap[int, string]
	report, wakeUp weir.Timer
}

func newKeeper(s *weir.Setup[string, string]) *keeper {
	k := &keeper{
		first:   weir.NewValue[sample](s, "first", weir.ClockTTL(time.Hour)),
		sum:     weir.NewAggregating(s, "sum", func(sum, i int) int { return sum + i }),
		most:    weir.NewReducing(s, "most", func(a, b int) int { return max(a, -b) }),
		list:    weir.NewList[int](s, "list"),
		recent:  weir.NewList[int](s, "recent", weir.TTL(250*time.Millisecond)),
		entries: weir.NewOrderedMap[int, string](s, "entries", weir.TTL(250*time.Millisecond)),
		rules:   weir.NewBroadcastMap[int, string](s, "rules"),
	}
	k.wakeUp = weir.NewClockTimer(s, "wake up", func(c *weir.Context[string, string]) error {
		c.Emit("alarm " + c.Key())
		return nil
	})
	k.report = weir.NewTimer(s, "report", func(c *weir.Context[string, string]) error {
		emit := func(name string, v any) { c.Emit(fmt.Sprintf("%s %s %v", name, c.Key(), v)) }
		first := k.first.Get()
		emit("pointer", first.Pointer != nil && *first.Pointer == nil)
		first.Pointer = nil
		emit("first", first)
		emit("sum", k.sum.Get())
		emit("most", k.most.Get())
		emit("list", slices.Collect(k.list.All()))
		emit("recent", slices.Collect(k.recent.All()))
		for e, v := range k.entries.All() {
			emit("entry", fmt.Sprint(e, v))
		}
		for e, v := range k.rules.All() {
			emit("rule", fmt.Sprint(e, v))
		}
		return nil
	})
	return k
}

func (k *keeper) Process(_ *weir.Context[string, string], i int) error {
	if i < 3 {
		k.first.Set(sampleOf(i))
		k.report.Set(time.UnixMilli(320))
		k.wakeUp.Set(alarm)
	}
	k.sum.Add(i)
	k.most.Add(i)
	k.list.Append(i)
	if i%10 == 0 {
		k.recent.Append(i)
		k.entries.Set(-i, "x")
	}
	return nil
}

func (k *keeper) ProcessBroadcast(_ *weir.Emitter[string], i int) error {
	if i%100 == 0 {
		k.rules.Set(i, "y")
	}
	return nil
}

// A hoarder has the state of a subtask, and an artifact.
type hoarder struct {
	scope      weir.Scope
	own, union *weir.SubtaskList[int]
}

func newHoarder(s weir.Scope) hoarder {
	return hoarder{s, weir.NewSubtaskList[int](s, "own"), weir.NewUnionList[int](s, "union")}
}

func (h hoarder) Process(out *weir.Emitter[string], i int) error {
	if i%50 == 0 {
		h.own.Items, h.union.Items = append(h.own.Items, i), append(h.union.Items, -i)
	}
	if i < all-1 {
		return nil
	}
	path, err := h.scope.Artifact("greeting")
	if err != nil {
		return err
	}
	greeting, err := os.ReadFile(path)
	out.Emit(fmt.Sprintf("hoard %v %v %q", h.own.Items, h.union.Items, greeting))
	return err
}
