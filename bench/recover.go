package main

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// firstRows notes when each of a sink's subtasks has its first row.
type firstRows struct {
	mu    sync.Mutex
	times []time.Time // in order
}

func (f *firstRows) watch(int) func() error {
	seen := false
	return func() error {
		if !seen {
			seen = true
			f.mu.Lock()
			defer f.mu.Unlock()
			f.times = append(f.times, time.Now())
		}
		return nil
	}
}

// A crash fails subtask 0 once, after a checkpoint with enough of its rows.
type crash struct {
	*probe
	armed  atomic.Bool
	thrown atomic.Pointer[time.Time]
	after  firstRows
}

func newCrash(s settings, threshold int64) *crash {
	c := &crash{probe: newProbe(s)}
	// If the job would end before that checkpoint, the source holds its last tenth back until then,
	// provided that the rest is sure to pass the threshold.
	if rest := s.size * 9 / 10; rest/int64(s.parallelism) > threshold*5/4 {
		c.limit.Store(rest)
	}
	var committed int64
	c.onCommit = func(subtask int, rows uint64) {
		if subtask != 0 {
			return
		}
		committed += int64(rows)
		if committed >= threshold {
			c.armed.Store(true)
			c.limit.Store(s.size)
		}
	}
	c.onOpen = func(subtask int) func() error {
		if c.thrown.Load() != nil {
			return c.after.watch(subtask)
		}
		return func() error {
			if subtask != 0 || !c.armed.Load() {
				return nil
			}
			c.thrown.CompareAndSwap(nil, new(time.Now()))
			return errors.New("planned failure")
		}
	}
	return c
}

func (c *crash) measure() (report, error) {
	r, err := c.run(count)
	if err != nil {
		return r, err
	}
	times := c.after.times
	if len(times) < c.parallelism {
		return r, errors.New("the job ended before the planned failure: give it more events")
	}
	r.Recover = milliseconds(times[0].Sub(*c.thrown.Load()))
	r.RecoverAll = milliseconds(times[len(times)-1].Sub(*c.thrown.Load()))
	return r, nil
}

func recovery(s settings) (any, error) {
	third := s.sized(s.size / 3)
	if err := warmUp(count, newCrash(third, 100_000).probe, newCrash(third, 100_000).probe); err != nil {
		return nil, err
	}
	return newCrash(s, 1_000_000).measure()
}
