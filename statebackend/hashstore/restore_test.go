package hashstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/weir/weir/statebackend"
)

// Each round deals the key groups out anew, among stores that then change them.
func TestModelAcrossRescales(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			var snapshots []*saved
			for range 8 {
				var next []*saved
				for n, i := 1+random.IntN(3), 0; i < n; i++ {
					start, end := i*groups/n, (i+1)*groups/n
					r, err := adopt(t, tiny(), start, end, snapshots...)
					must(t, err)
					for range random.IntN(20) {
						must(t, r.write(randomEntries(random, 1+random.IntN(100), 80, start, end)...))
					}
					next = append(next, r.save(snapshots...))
					must(t, r.read())
					r.settle()
				}
				snapshots = next
				if random.IntN(2) == 0 {
					snapshots[0].makeRemote(nil)
				}
			}
		})
	}
}

// filled returns the snapshot of a store whose segments each have runs of several key groups.
func filled(t *testing.T, b backend, rounds int) *saved {
	r, random := newRig(t, b), rand.New(rand.NewPCG(1, 0))
	for range rounds {
		must(t, r.write(randomEntries(random, 60, 200, 0, groups)...))
	}
	r.settle()
	return r.save()
}

func TestRescaleRewritesNothing(t *testing.T) {
	whole := filled(t, tiny(), 100)
	var thirds []*saved
	for start := 0; start < groups; start += groups / 3 {
		r, err := adopt(t, tiny(), start, start+groups/3, whole)
		must(t, err)
		must(t, r.read())
		r.settle()
		thirds = append(thirds, r.save(whole))
	}
	r, err := adopt(t, tiny(), 0, groups, thirds...)
	must(t, err)
	must(t, r.read())
	r.settle()
	for i, s := range append(thirds, r.save(thirds...)) {
		if s.added > 0 {
			t.Errorf("snapshot %d has %d new bytes", i, s.added)
		}
	}
	if len(r.model) != len(whole.model) {
		t.Errorf("%d of %d keys are left", len(r.model), len(whole.model))
	}
}

func TestStoreWorksBeforeItsFilesHaveArrived(t *testing.T) {
	b := New().(backend)
	b.limits.Hashstore.Block = 64
	r := newRig(t, b)
	var entries []statebackend.Entry
	for n := range 3000 {
		entries = append(entries, statebackend.Entry{Key: keyOf(n%2, hashedState, n), Value: make([]byte, 100)})
	}
	must(t, r.write(entries...))
	first := r.save()

	synctest.Test(t, func(t *testing.T) {
		// Only the background asks for so much at once.
		released := make(chan struct{})
		first.makeRemote(func(_ context.Context, size int) error {
			if size > 4<<10 {
				<-released
			}
			return nil
		})
		r, err := adopt(t, b, 0, 1, first)
		must(t, err)
		value, ok, err := r.Get(nil, entries[0].Key)
		if err != nil || !ok || len(value) != 100 {
			t.Fatalf("got %d bytes, %t, %v", len(value), ok, err)
		}
		must(t, r.write(statebackend.Entry{Key: entries[2].Key, Delete: true}))
		second := r.save(first)
		if read, _ := bytesRead(first); read > 4<<10 {
			t.Errorf("a lookup, a write and a snapshot have taken %d bytes", read)
		}

		close(released)
		r.settle()
		before, size := bytesRead(first)
		must(t, r.read())
		if after, _ := bytesRead(first); after != before || after > size*6/10 {
			t.Errorf("half of the key groups took %d of %d bytes, and reading them %d more", before, size, after-before)
		}
		next, err := adopt(t, b, 0, 1, second)
		must(t, err)
		must(t, next.read())
	})
}

func bytesRead(s *saved) (read, size int64) {
	for _, f := range s.files {
		read += f.read.Load()
		size += f.Size()
	}
	return read, size
}

func TestFailedDownloadIsAnError(t *testing.T) {
	errAway := errors.New("away")
	for name, fail := range map[string]func() error{"error": func() error { return errAway }, "panic": func() error { panic(errAway) }} {
		s := filled(t, tiny(), 10)
		s.makeRemote(func(context.Context, int) error { return fail() })
		r, err := adopt(t, tiny(), 0, groups, s)
		must(t, err)
		if err := r.read(); !errors.Is(err, errAway) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestCloseEndsADownload(t *testing.T) {
	s := filled(t, tiny(), 10)
	// The test ends, with the store's Close, only if nothing in the bubble is left waiting.
	synctest.Test(t, func(t *testing.T) {
		s.makeRemote(func(ctx context.Context, _ int) error {
			<-ctx.Done()
			return ctx.Err()
		})
		r, err := adopt(t, tiny(), 0, groups, s)
		must(t, err)
		synctest.Wait()
		if r.Downloading() == 0 {
			t.Error("nothing is being downloaded")
		}
	})
}
