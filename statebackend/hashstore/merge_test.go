package hashstore

import (
	"math/rand/v2"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/statebackend"
)

func (r *rig) liveBytes() (bytes int64) {
	for key, value := range r.model {
		bytes += int64(len(key) + len(value))
	}
	return bytes
}

// medium returns the backend with thresholds that are to a megabyte as the defaults are to 256.
func medium() backend {
	b := New().(backend)
	b.limits.Hashstore.SmallRun = 8 << 10
	b.limits.Hashstore.Segment = 64 << 10
	return b
}

func set(group, state, n int) statebackend.Entry {
	return statebackend.Entry{Key: keyOf(group, state, n), Value: make([]byte, 100)}
}

func TestFilesStayUnderThreeTimesTheLiveData(t *testing.T) {
	const keys = 1000
	for _, hot := range []int{groups, 1} {
		r, random := newRig(t, medium()), rand.New(rand.NewPCG(2, 0))
		for n := range keys * groups {
			must(t, r.write(set(n%groups, n/groups%2, n/groups)))
		}
		for round := range 1500 {
			// Runs of the groups that hardly change pin the segments that they share with the others.
			group := round % hot
			if round%20 == 0 {
				group = random.IntN(groups)
			}
			var entries []statebackend.Entry
			for range 50 {
				n := random.IntN(keys)
				entries = append(entries, set(group, n%2, n))
			}
			must(t, r.write(entries...))
			r.settle()
			if round%10 != 0 {
				continue
			}
			if size, _ := r.diskBytes(); size > 3*r.liveBytes() {
				t.Fatalf("with %d hot groups, the files have %d bytes for %d", hot, size, r.liveBytes())
			}
		}
		must(t, r.read())
	}
}

func TestDeletesGiveTheirSpaceBack(t *testing.T) {
	r := newRig(t, medium())
	var entries []statebackend.Entry
	for n := range 6000 {
		entries = append(entries, statebackend.Entry{Key: keyOf(n%groups, n/groups%2, n), Value: make([]byte, 1000)})
	}
	must(t, r.write(entries...))
	for i, e := range entries {
		must(t, r.write(statebackend.Entry{Key: e.Key, Delete: true}))
		r.settle()
		if i%100 != 0 {
			continue
		}
		if size, _ := r.diskBytes(); size > 3*r.liveBytes()+r.limits.Hashstore.Segment {
			t.Fatalf("the files have %d bytes for %d", size, r.liveBytes())
		}
	}
	if s := r.save(); len(s.files) != 1 {
		t.Errorf("an empty store has %d files", len(s.files))
	}
	if size, _ := r.diskBytes(); size > 0 {
		t.Errorf("%d bytes are left", size)
	}
}

func TestFrequentSnapshotsLeaveFewFiles(t *testing.T) {
	r := newRig(t, New().(backend))
	s := r.save()
	written := 0
	for n := range 400 {
		must(t, r.write(set(n, hashedState, n)))
		s = r.save(s)
		r.settle()
		written += s.added
		if _, files := r.diskBytes(); files > r.limits.Hashstore.SmallSegments+2 {
			t.Fatalf("there are %d files after %d snapshots", files, n)
		}
	}
	if written > 5*int(r.liveBytes()) {
		t.Errorf("the snapshots have written %d bytes for %d", written, r.liveBytes())
	}
	must(t, r.read())
}

func TestIndexesKeepToTheBudget(t *testing.T) {
	r, random := newRig(t, medium()), rand.New(rand.NewPCG(3, 0))
	r.memory = 24 << 10
	for range 1000 {
		group := random.IntN(groups)
		var entries []statebackend.Entry
		for range 200 {
			entries = append(entries, statebackend.Entry{Key: keyOf(group, hashedState, random.IntN(10_000))})
		}
		must(t, r.write(entries...))
		r.settle()
		if r.totals.indexes > r.memory {
			t.Fatalf("the indexes take %d bytes of %d", r.totals.indexes, r.memory)
		}
	}
	must(t, r.read())
}

func TestWritesWaitForSlowMergesAndGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := medium()
		b.limits.Hashstore.SmallRun = 0
		// Only a merge writes a run of this size.
		const large = 3000
		released := make(chan struct{})
		b.writeAt = func(f *os.File, p []byte, offset int64) (int, error) {
			if len(p) > large {
				<-released
			}
			return f.WriteAt(p, offset)
		}
		var waited atomic.Bool
		b.limits.Observe = func(c threshold.Crossing) { waited.CompareAndSwap(false, c == threshold.WriteAwaitsMerge) }
		r := newRig(t, b)
		const writes = 300
		var done atomic.Int64
		result := make(chan error)
		go func() {
			var err error
			for n := 0; err == nil && n < writes; n++ {
				err = r.write(set(0, hashedState, n))
				done.Add(1)
			}
			result <- err
		}()
		synctest.Wait()
		if !waited.Load() || done.Load() == writes {
			t.Errorf("%d writes have gone through while no merge could end", done.Load())
		}
		close(released)
		must(t, <-result)
		must(t, r.read())
	})
}

func TestMergeStreams(t *testing.T) {
	r := newRig(t, New().(backend))
	const chunk, chunks = 256, 128
	value := make([]byte, 1000)
	entries := make([]statebackend.Entry, chunk)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for c := range chunks {
		for i := range entries {
			entries[i] = statebackend.Entry{Key: keyOf(0, hashedState, c*chunk+i), Value: value}
		}
		must(t, r.Write(entries))
	}
	r.settle()
	runtime.ReadMemStats(&after)
	// A merge that held its runs would allocate all that it reads, which is several times the data.
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > chunk*chunks*1000/2 {
		t.Errorf("32 MB of entries took %d bytes of allocations", allocated)
	}
}

func TestOffsetsGoPastFourGiB(t *testing.T) {
	want := []int64{0, 3 << 30, 5 << 30, 5 << 30, 8<<30 + 1}
	var stored []byte
	for _, offset := range want {
		stored = byteOrder.AppendUint32(stored, uint32(offset))
	}
	x, ok := parseIndex(stored, layout{Buckets: 4, DataSize: want[4]}, true)
	if !ok {
		t.Fatal("the index is refused")
	}
	for bucket, offset := range want {
		if got := x.offset(bucket); got != offset {
			t.Errorf("bucket %d is at %d, want %d", bucket, got, offset)
		}
	}
}
