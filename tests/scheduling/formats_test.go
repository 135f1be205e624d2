package scheduling

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

// tens is the numbers below its value, in splits of ten.
type tens int

func (n tens) Splits(context.Context) ([]int, error) { return upTo(int(n) / 10), nil }

func (tens) Read(_ context.Context, split int) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		for i := 0; i < 10 && yield(10*split+i, nil); i++ {
		}
	}
}

// A shelf is an output format in memory.
type shelf struct {
	mu             sync.Mutex
	hidden, public map[string][]int
}

func newShelf() *shelf { return &shelf{hidden: map[string][]int{}, public: map[string][]int{}} }

func (s *shelf) Create(_ context.Context, name string) (weir.PartWriter[int], error) {
	return &part{shelf: s, name: name}, nil
}

func (s *shelf) Publish(_ context.Context, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if records, ok := s.hidden[name]; ok {
		s.public[name] = records
	}
	delete(s.hidden, name)
	return nil
}

func (s *shelf) Hidden(context.Context) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.hidden)), nil
}

func (s *shelf) Delete(_ context.Context, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.hidden, name)
	return nil
}

// all includes what is still hidden, which nothing may be at the end.
func (s *shelf) all() []int {
	return slices.Concat(append(slices.Collect(maps.Values(s.public)), slices.Repeat([]int{-1}, len(s.hidden)))...)
}

type part struct {
	*shelf
	name    string
	records []int
}

func (p *part) Write(n int) error {
	p.records = append(p.records, n)
	return nil
}

func (p *part) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hidden[p.name] = p.records
	return nil
}

func TestFormatsAreExactlyOnce(t *testing.T) {
	for _, cfg := range []weir.Config{{Parallelism: 2}, {Parallelism: 2, Shuffle: graph.Blocking}} {
		weirtest.Chaos(t, cfg, 25, func(t *testing.T) weirtest.Trial[int] {
			out := newShelf()
			t.Cleanup(func() { testutil.Equal(t, testutil.Sorted(out.all()), upTo(200)) })
			return weirtest.Trial[int]{
				Build:     func(job *weir.Job) { weir.ToFormat(tally(weir.FromFormat(job, "in", tens(200)), "a"), "out", out) },
				Committed: out.all,
			}
		})
	}
}

func TestSlowSubtaskTakesFewerSplits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var read [2]int
		job := newJob(weir.Config{Parallelism: 2})
		hook(weir.FromFormat(job, "in", tens(1000)), "works", func(s weir.Scope) hooked {
			subtask, _ := s.Subtask()
			return func(int) error {
				time.Sleep(time.Duration(1+8*subtask) * time.Millisecond)
				read[subtask]++
				return nil
			}
		})
		finish(t, start(t, job))
		if read[0]+read[1] != 1000 || read[1] > 120 {
			t.Errorf("the subtasks have read %v", read)
		}
	})
}
