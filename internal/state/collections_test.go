package state

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/memory"
)

// A countingDisk passes for a backend on disk, and counts the scans of its store.
type countingDisk struct {
	statebackend.Backend
	statebackend.Store
	scans int
}

func (*countingDisk) OnDisk() bool { return true }

func (d *countingDisk) Open(o statebackend.Options) (_ statebackend.Store, err error) {
	d.Store, err = d.Backend.Open(o)
	return d, err
}

func (d *countingDisk) Scan(lo, hi []byte, yield func(key, value []byte) bool) error {
	d.scans++
	return d.Store.Scan(lo, hi, yield)
}

func newIntSpace() *Space[int] {
	keys, _ := codec.ForKey[int]()
	return NewSpace(keys, nil)
}

// openOnDisk opens a space of one key group, with key 0 selected.
func openOnDisk(t *testing.T, s *Space[int], budget int64, limits threshold.Set) *countingDisk {
	disk := &countingDisk{Backend: memory.New()}
	cfg := Config{Groups: 1, Range: keygroup.Range{End: 1}, Backend: disk, Dir: t.TempDir(), Memory: budget, Thresholds: &limits, Fail: func(err error) { t.Fatal(err) }}
	if err := s.Open(t.Context(), cfg, Origin{}); err != nil {
		t.Fatal(err)
	}
	s.SelectKey(0)
	return disk
}

// The budget is so small that the table is evicted in the middle of iterations.
func TestIterationSeesTheMapAsItIsAtEachStep(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		limits := threshold.Default()
		limits.MapPage, limits.MinDead, limits.TrimPeriod, limits.HeapSlack = 1+random.IntN(3), 1, 1+random.IntN(8), 0
		s := newIntSpace()
		m := NewMaps[int, int](s, "map")
		openOnDisk(t, s, 1<<(10+seed%6), limits)
		models := [2]map[int]int{{}, {}}
		for step := range 300 {
			s.Trim()
			key := random.IntN(len(models))
			s.SelectKey(key)
			model := models[key]
			change := func() {
				switch e := random.IntN(60); random.IntN(3) {
				case 0:
					m.Put(e, step)
					model[e] = step
				case 1:
					m.Delete(e)
					delete(model, e)
				default:
					want, has := model[e]
					if got, ok := m.Get(e); got != want || ok != has {
						t.Fatalf("seed %d, step %d: entry %d is %d, %t", seed, step, e, got, ok)
					}
				}
			}
			change()
			from := max(0, random.IntN(120)-60)
			start := &from
			if from == 0 {
				start = nil
			}
			left := func() []int {
				return slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(e int) bool { return e < from })
			}
			for e, v := range m.From(start) {
				if want := left(); len(want) == 0 || e != want[0] || v != model[e] {
					t.Fatalf("seed %d, step %d: got entry %d with %d, where %v are left", seed, step, e, v, want)
				}
				from = e + 1
				for range random.IntN(3) {
					change()
				}
			}
			if want := left(); len(want) > 0 {
				t.Fatalf("seed %d, step %d: %v are left out", seed, step, want)
			}
		}
	}
}

func TestQueueThatIsCachedDoesNotReadTheStore(t *testing.T) {
	s := newIntSpace()
	m := NewMaps[int, int](s, "queue")
	disk := openOnDisk(t, s, 1<<20, threshold.Default())
	for i := range 5000 {
		m.Put(i, i)
		for e := range m.From(nil) {
			if e > i-10 {
				break
			}
			m.Delete(e)
		}
		if i == 100 {
			if err := s.evict(0, s.tables); err != nil {
				t.Fatal(err)
			}
		}
	}
	if disk.scans > 20 || m.state.count > 100 {
		t.Errorf("a queue of 10 has taken %d scans, and has %d entries cached", disk.scans, m.state.count)
	}
}

func TestOneCallOnAHotKeyKeepsToTheBudget(t *testing.T) {
	const budget, items = 256 << 10, 100_000
	s := newIntSpace()
	m, l := NewMaps[int, string](s, "map"), NewLists[string](s, "list")
	openOnDisk(t, s, budget, threshold.Default())
	var most int64
	count := func(n *int) {
		*n++
		most = max(most, s.Cached())
	}
	var written, read, deleted int
	for i := range items {
		m.Put(i, "some text")
		l.Append(0, "some text")
		count(&written)
	}
	for range l.All(0) {
		count(&read)
	}
	for e := range m.From(nil) {
		m.Delete(e)
		count(&deleted)
	}
	if read != items || deleted != items || most > 2*budget {
		t.Errorf("%d items are read and %d entries deleted, with up to %d bytes cached", read, deleted, most)
	}
}

func TestDeadlinesOfAHotKeyKeepToTheBudget(t *testing.T) {
	const budget, entries = 256 << 10, 20_000
	s := newIntSpace()
	expired := 0
	x := NewExpiry(s, "map", "event", func(string) { expired++ }, nil)
	openOnDisk(t, s, budget, threshold.Default())
	var most int64
	for i := range entries {
		x.Extend(strconv.Itoa(i), int64(i))
		most = max(most, s.Cached())
	}
	for i := 0; i < entries; i += 2 {
		x.Forget(strconv.Itoa(i))
		most = max(most, s.Cached())
	}
	for time, ok := x.Pop(Never); ok; time, ok = x.Pop(Never) {
		x.Fire(time, Never)
		s.Step()
	}
	if expired != entries/2 || most > 2*budget {
		t.Errorf("%d entries have expired, with up to %d bytes cached", expired, most)
	}
}

func TestClearedMapLeavesNoOrderBehind(t *testing.T) {
	const entries = 10_000
	s := newIntSpace()
	m := NewMaps[int, int](s, "map")
	cfg := Config{Groups: 1, Range: keygroup.Range{End: 1}, Backend: memory.New(), Fail: func(err error) { t.Fatal(err) }}
	if err := s.Open(t.Context(), cfg, Origin{}); err != nil {
		t.Fatal(err)
	}
	s.SelectKey(0)
	for i := range entries {
		m.Put(i, i)
	}
	full, deleted := s.Cached(), 0
	for e := range m.From(nil) {
		m.Delete(e)
		deleted++
	}
	if deleted != entries || s.Cached() > full/20 {
		t.Errorf("%d entries are deleted, and %d of %d bytes are left", deleted, s.Cached(), full)
	}
}

// A []byte is not stored as an array of its items.
func TestListOfBytesIsStoredAsItsSliceIs(t *testing.T) {
	s := newIntSpace()
	l := NewLists[byte](s, "list")
	openOnDisk(t, s, 1, threshold.Default())
	var want []byte
	for i := range byte(100) {
		l.Append(0, 150+i)
		want = append(want, 150+i)
		s.Trim()
	}
	l.DropBefore(0, 40)
	s.Trim()
	if got := slices.Collect(l.All(0)); !slices.Equal(got, want[40:]) {
		t.Errorf("got %v", got)
	}
	if chunk, _ := peek(l.chunks, [2]int64{0, 2}); chunk != "\xc4\x20"+string(want[64:96]) {
		t.Errorf("a chunk is stored as %x", chunk)
	}
}

func TestReplacedListHasOnlyItsNewItems(t *testing.T) {
	// A []byte is not stored as an array of its items.
	t.Run("bytes", replaceAtRandom[byte])
	t.Run("numbers", replaceAtRandom[int])
}

func replaceAtRandom[V byte | int](t *testing.T) {
	s := newIntSpace()
	l := NewLists[V](s, "list")
	openOnDisk(t, s, 1, threshold.Default())
	random := rand.New(rand.NewPCG(1, 0))
	for range 200 {
		want := make([]V, []int{0, 1, 10, 31, 32, 100}[random.IntN(6)])
		for i := range want {
			want[i] = V(random.Int())
		}
		l.Replace(0, want)
		s.Trim()
		for range 2 * random.IntN(20) {
			l.Append(0, 200)
			want = append(want, 200)
		}
		if got := slices.Collect(l.All(0)); !slices.Equal(got, want) {
			t.Fatalf("the list has %v, not %v", got, want)
		}
		if _, left := peek(l.chunks, [2]int64{0, l.form.chunkOf(int64(len(want)))}); left {
			t.Fatalf("a list of %d items has a chunk too many", len(want))
		}
	}
}

func TestHotKeyIsEvictedInPieces(t *testing.T) {
	const budget = 16 << 20
	s := newIntSpace()
	l := NewLists[string](s, "list")
	openOnDisk(t, s, budget, threshold.Default())
	item := strings.Repeat("x", 1000)
	s.SelectKey(1)
	for range 2 * budget / len(item) {
		l.Append(0, item)
	}
	if held := cap(s.pending.buf); !s.written || held > budget/10 {
		t.Errorf("evictions hold %d bytes of a budget of %d; written is %t", held, budget, s.written)
	}
}
