package state

import (
	"testing"
	"unsafe"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/memory"
	"github.com/weir/weir/storage"
)

func openCounts(tb testing.TB, from Origin) (*Space[uint64], *Table[uint64, none, int64]) {
	tb.Helper()
	keys, _ := codec.ForKey[uint64]()
	s := NewSpace(keys, nil)
	counts := NewValues[int64](s, "counts")
	from.States = s.declared
	cfg := Config{Groups: 64, Range: keygroup.Range{End: 64}, Backend: memory.New(), Fail: func(err error) { tb.Fatal(err) }}
	if err := s.Open(tb.Context(), cfg, from); err != nil {
		tb.Fatal(err)
	}
	return s, counts
}

func upload(tb testing.TB, c *Capture) Origin {
	tb.Helper()
	defer c.Close()
	to := Destination{Storage: storage.Memory(), ID: snapshot.ID{Epoch: 1, Seq: 1}}
	if err := c.Cut(); err != nil {
		tb.Error(err)
	}
	part, _, err := c.Upload(tb.Context(), to)
	if err != nil {
		tb.Error(err)
		return Origin{}
	}
	return Origin{Storage: to.Storage, Parts: []snapshot.Keyed{*part}}
}

// The checkpoint reads the task's own arrays, while the task changes, deletes,
// compacts and grows them.
func TestCaptureSeesNoLaterChange(t *testing.T) {
	const keys = 50_000
	for _, concurrent := range []bool{false, true} {
		s, counts := openCounts(t, Origin{})
		for key := range uint64(keys) {
			s.SelectKey(key)
			counts.Put(none{}, int64(key))
		}
		c, err := s.Capture(0, false, snapshot.ID{})
		if err != nil {
			t.Fatal(err)
		}
		saved := make(chan Origin, 1)
		if concurrent {
			go func() { saved <- upload(t, c) }()
		}
		for key := range uint64(3 * keys) {
			s.SelectKey(key)
			if key%2 == 0 {
				counts.Delete(none{})
			} else {
				v, _ := counts.Update(none{})
				*v = -1
			}
		}
		if !concurrent {
			saved <- upload(t, c)
		}
		s, counts = openCounts(t, <-saved)
		for key := range uint64(3 * keys) {
			s.SelectKey(key)
			if v := counts.Get(none{}); (v != nil) != (key < keys) || v != nil && *v != int64(key) {
				t.Fatalf("key %d is restored wrongly", key)
			}
		}
	}
}

// generous answers every key with a large value.
type generous struct {
	statebackend.Store
	value []byte
}

func (g generous) GetAll(keys [][]byte, yield func(int, []byte, bool)) error {
	for i := range keys {
		yield(i, g.value, true)
	}
	return nil
}

func TestReadAheadKeepsWithinTheBudget(t *testing.T) {
	const budget, size = 1 << 20, 16 << 10
	keys, _ := codec.ForKey[uint64]()
	s := NewSpace(keys, nil)
	table := &NewValues[[]byte](s, "large").core
	s.Config = Config{Groups: 1, Range: keygroup.Range{End: 1}, Fail: func(err error) { t.Fatal(err) }}
	value, _ := table.values.Append(nil, unsafe.Pointer(new(make([]byte, size))))
	s.store, s.budget, table.ahead.asked = generous{value: value}, budget, 1
	table.open(1, true)
	key := func(i int) unsafe.Pointer { return unsafe.Pointer(new(uint64(i))) }
	hashes := make([]uint64, 1024)
	for i := range hashes {
		hashes[i] = s.hasher.Hash(key(i))
	}
	s.ReadAhead(hashes, key)
	if table.count == 0 || table.count*size > budget/4 {
		t.Errorf("%d values of %d bytes were read ahead", table.count, size)
	}
}

func BenchmarkRestore(b *testing.B) {
	const keys = 500_000
	s, counts := openCounts(b, Origin{})
	for key := range uint64(keys) {
		s.SelectKey(key * 2)
		counts.Put(none{}, int64(key%20))
	}
	c, _ := s.Capture(0, false, snapshot.ID{})
	from := upload(b, c)
	for b.Loop() {
		openCounts(b, from)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/keys, "ns/entry")
}

// Only the files of the newest complete checkpoint are safe from clean-up.
func TestUntouchedStateIsNotWrittenAgain(t *testing.T) {
	s, counts := openCounts(t, Origin{})
	objects := storage.Memory()
	for i, step := range []struct {
		touch     bool
		completed uint64
		writes    bool
	}{{true, 0, true}, {false, 1, false}, {false, 2, false}, {false, 2, false}, {true, 4, true}, {false, 4, true}, {false, 6, false}} {
		if step.touch {
			s.SelectKey(7)
			v, _ := counts.Update(none{})
			*v++
		}
		c, err := s.Capture(0, false, snapshot.ID{Epoch: 1, Seq: step.completed})
		if err != nil || c.Cut() != nil {
			t.Fatal(err)
		}
		part, written, err := c.Upload(t.Context(), Destination{Storage: objects, ID: snapshot.ID{Epoch: 1, Seq: uint64(i + 1)}})
		if err != nil || c.Close() != nil || (written > 0) != step.writes {
			t.Fatalf("checkpoint %d wrote %d bytes: %v", i+1, written, err)
		}
		restored, table := openCounts(t, Origin{Storage: objects, Parts: []snapshot.Keyed{*part}})
		restored.SelectKey(7)
		if *table.Get(none{}) != int64(1+i/4) {
			t.Fatalf("checkpoint %d holds %d", i+1, *table.Get(none{}))
		}
	}
}
