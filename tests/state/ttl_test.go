package state

import (
	"slices"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/weirtest"
)

// A store is a job that writes each record to a value, a list and a map, under
// the record as its key.
type store struct {
	t  *testing.T
	h  *weirtest.Harness
	in *weirtest.Input[int]
}

func newStore(t *testing.T, h *weirtest.Harness, options ...weir.StateOption) store {
	s := store{t, h, weirtest.NewInput[int](h, "in")}
	s.start(options...)
	return s
}

func (s store) start(options ...weir.StateOption) {
	s.h.Start(func(job *weir.Job) {
		keyed := weir.KeyBy(s.in.Stream(job), func(n int) int { return n })
		weirtest.NewOutput[int]("out").Collect(weir.Process(keyed, "store", func(s *weir.Setup[int, int]) processor[int, int, int] {
			value, list := weir.NewValue[int](s, "value", options...), weir.NewList[int](s, "list", options...)
			entries := weir.NewOrderedMap[int, int](s, "map", options...)
			return func(_ *weir.Context[int, int], n int) error {
				value.Set(n)
				for i := range storedItems {
					list.Append(i)
				}
				entries.Set(n, n)
				return nil
			}
		}))
	})
}

const storedItems = 40 // more than a chunk

// expectAlive checks which of the keys from 1 to 3 have state.
func (s store) expectAlive(alive ...int) {
	s.t.Helper()
	for key := 1; key <= 3; key++ {
		var want [3]int
		if slices.Contains(alive, key) {
			want = [3]int{key, storedItems, 1}
		}
		value, _ := weirtest.Value[int](s.h, "store", "value", key)
		got := [3]int{value, len(weirtest.List[int](s.h, "store", "list", key)), len(weirtest.Map[int, int](s.h, "store", "map", key))}
		if got != want {
			s.t.Fatalf("key %d has a value, items and entries of %v, want %v", key, got, want)
		}
	}
}

func TestDowntimeDoesNotCountTowardsTTL(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		s := newStore(t, h, weir.TTL(time.Second))
		s.in.SendAt(1, at(0))
		s.in.SendAt(2, at(500))
		h.Checkpoint()
		h.Crash()
		h.Advance(10 * time.Second)
		h.Restore()
		s.in.Watermark(at(999))
		s.expectAlive(1, 2)
		s.in.Watermark(at(1000))
		s.expectAlive(2)
	})
}

func TestDowntimeCountsTowardsClockTTL(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		s := newStore(t, h, weir.ClockTTL(time.Second))
		s.in.Send(1)
		h.Advance(500 * time.Millisecond)
		s.in.Send(2)
		h.Stop()
		h.Advance(500 * time.Millisecond)
		h.Restore()
		s.expectAlive(2)
	})
}

func TestTTLCanBeSwitchedOnAndOff(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		s := newStore(t, h)
		s.in.SendAt(1, at(0))
		s.in.Watermark(at(5000))
		h.Stop()

		s.start(weir.TTL(time.Second))
		s.expectAlive(1)
		s.in.Watermark(at(6000)) // the time to live starts here
		s.in.SendAt(2, at(6500))
		s.in.Watermark(at(6999))
		s.expectAlive(1, 2)
		s.in.Watermark(at(7000))
		s.expectAlive(2)
		h.Stop()

		s.start()
		s.in.Watermark(at(60_000))
		s.expectAlive(2)
		h.Stop()

		s.start(weir.ClockTTL(time.Second))
		h.Advance(999 * time.Millisecond)
		s.in.Send(3)
		s.expectAlive(2, 3)
		h.Advance(time.Millisecond)
		s.expectAlive(3)
	})
}

// A write may come between switching a TTL on and the first move of time.
func TestWriteBeforeAdoptedTTLStartsKeepsItsOwnDeadline(t *testing.T) {
	onEachBackend(t, func(t *testing.T, h *weirtest.Harness) {
		s := newStore(t, h)
		s.in.SendAt(1, at(0))
		h.Stop()
		s.start(weir.TTL(time.Second))
		s.in.SendAt(1, at(5000))
		s.in.Watermark(at(100))
		s.in.Watermark(at(5999))
		value, _ := weirtest.Value[int](h, "store", "value", 1)
		testutil.Equal(t, value, 1)
		testutil.Equal(t, weirtest.List[int](h, "store", "list", 1), count(0, storedItems))
		s.in.Watermark(at(6000))
		s.expectAlive()
	})
}

// A checkpoint of a backend on disk can hold a list twice: as it was in the store's files,
// and as it is in the cache.
func TestAdoptedTTLIgnoresItemsThatWereCleared(t *testing.T) {
	testbackend.Each(t, testbackend.OnDisk(), func(t *testing.T, backend statebackend.Backend) {
		weirtest.Run(t, testbackend.Config(backend, 1), func(t *testing.T, h *weirtest.Harness) {
			var options []weir.StateOption
			in, _ := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[int] {
				return weir.Process(byParity(s), "log", func(s *weir.Setup[int, int]) processor[int, int, int] {
					list := weir.NewList[int](s, "items", options...)
					return func(_ *weir.Context[int, int], n int) error {
						list.Append(n)
						if n == 0 {
							list.Clear()
						}
						return nil
					}
				})
			})
			in.Send(2, 4, 6)
			h.Stop()
			h.Config.StateMemory = 0
			h.Restore()
			in.Send(0)
			h.Stop()

			options = append(options, weir.TTL(time.Second))
			h.Restore()
			in.Watermark(at(0))
			in.SendAt(8, at(900))
			in.Watermark(at(1000))
			testutil.Equal(t, weirtest.List[int](h, "log", "items", 0), []int{8})
		})
	})
}

func TestReplacedItemsLiveFromThenOn(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, _ := weirtest.Operator(h, func(s weir.Stream[int]) weir.Stream[int] {
			return weir.Process(byParity(s), "log", func(s *weir.Setup[int, int]) processor[int, int, int] {
				list := weir.NewList[int](s, "items", weir.TTL(time.Second))
				return func(_ *weir.Context[int, int], n int) error {
					list.Replace([]int{n, n + 1})
					return nil
				}
			})
		})
		in.Watermark(at(0))
		in.SendAt(2, at(0))
		in.SendAt(4, at(900))
		in.Watermark(at(1500))
		testutil.Equal(t, weirtest.List[int](h, "log", "items", 0), []int{4, 5})
		in.Watermark(at(2000))
		testutil.Equal(t, len(weirtest.List[int](h, "log", "items", 0)), 0)
	})
}
