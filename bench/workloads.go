package main

import (
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/bench/nexmark"
)

// A workload adds its operators to a job.
type workload func(*weir.Job, *probe)

const countKeys = 1_000_000

// mix is splitmix64.
func mix(x uint64) uint64 { return nexmark.Mix(x) }

func hash(fields ...uint64) (h uint64) {
	for _, f := range fields {
		h = mix(h ^ f)
	}
	return h
}

type pair struct{ A, B uint64 }

func hashPair(p pair) uint64 { return mix(mix(p.A) ^ p.B) }

func itself[T any](v T) T { return v }

func chain(job *weir.Job, p *probe) {
	events := generate(job, p, func(i int64) pair {
		r := mix(uint64(i))
		return pair{r >> 32, r & 0xFFFF}
	})
	scaled := weir.Map(events, func(e pair) pair { return pair{e.A, 3*e.B + 1} })
	kept := weir.Filter(scaled, func(e pair) bool { return e.B%4 != 0 })
	checksum(weir.Map(kept, func(e pair) pair { return pair{e.A ^ e.B, e.B} }), p, hashPair)
}

// key returns the key of an event: each in turn during the load, and then any.
func (p *probe) key(i int64) uint64 {
	if i < 0 {
		return uint64(i + p.load)
	}
	return p.anyKey(0, mix(uint64(i))>>32)
}

func (p *probe) anyKey(_, u uint64) uint64 { return uint64(uint32(u) % uint32(p.keys)) }

func count(job *weir.Job, p *probe) {
	counts := weir.ProcessFunc(weir.KeyBy(generate(job, p, p.key), itself), "count", func(c *weir.Context[uint64, pair], state weir.Value[int64], key uint64) error {
		n := state.Get() + 1
		state.Set(n)
		c.Emit(pair{key, uint64(n)})
		return nil
	}, weir.Queryable())
	checksum(counts, p, hashPair)
}

func big(job *weir.Job, p *probe) {
	rows := weir.ProcessFunc(weir.KeyBy(generate(job, p, p.key), itself), "rewrite", func(c *weir.Context[uint64, [3]uint64], state weir.Value[[13]uint64], key uint64) error {
		w, known := state.Lookup()
		var folded uint64
		for j := uint64(1); j <= 12; j++ {
			if !known {
				w[j] = 16*key + j
			}
			w[j] = mix(w[j])
			folded ^= w[j]
		}
		w[0]++
		state.Set(w)
		if !known {
			p.loaded.Add(1)
		}
		c.Emit([3]uint64{key, w[0], folded})
		return nil
	})
	checksum(rows, p, func(row [3]uint64) uint64 { return hash(row[:]...) })
}

type event struct {
	Key, Value uint64
	Time       int64
}

// timed returns events whose key is made from their index and a random u. The
// watermark follows every event, 1000 ms behind the newest.
func timed(job *weir.Job, p *probe, key func(i, u uint64) uint64) weir.Stream[event] {
	return generate(job, p, func(index int64) event {
		i := uint64(index)
		r := mix(i)
		return event{key(i, r>>32), r & 0xFFFF, int64(1_000_000_000_000 + 2*(i/200) - 2*(r>>16&0xFFFF%500))}
	}).EventTime(func(e event) time.Time { return time.UnixMilli(e.Time) }, 999*time.Millisecond)
}

func byKey(events weir.Stream[event]) weir.KeyedStream[uint64, event] {
	return weir.KeyBy(events, func(e event) uint64 { return e.Key })
}

func millis(t time.Time) uint64 { return uint64(t.UnixMilli()) }

func countEvents(w weir.Windowed[uint64, event]) weir.Stream[weir.Result[uint64, uint64]] {
	return weir.Aggregate(w, "count", func(n uint64, _ event) uint64 { return n + 1 }, func(a, b uint64) uint64 { return a + b })
}

func tumble(job *weir.Job, p *probe) {
	type stats struct{ Count, Sum, Max uint64 }
	events := timed(job, p, p.anyKey)
	rows := weir.Aggregate(byKey(events).Tumbling(10*time.Second), "stats", func(s stats, e event) stats {
		return stats{s.Count + 1, s.Sum + e.Value, max(s.Max, e.Value)}
	}, nil)
	checksum(rows, p, func(r weir.Result[uint64, stats]) uint64 {
		return hash(r.Key, millis(r.Window.End), r.Value.Count, r.Value.Sum, r.Value.Max)
	})
}

func slide(job *weir.Job, p *probe) {
	type counted = weir.Result[uint64, uint64]
	type hottest struct{ Key, Count, Keys, Sum uint64 }
	events := timed(job, p, func(i, u uint64) uint64 {
		if u%4 == 0 {
			return i / 100_000 * 1000
		}
		return i/100 + u/4%10_000
	})
	counts := countEvents(byKey(events).Sliding(10*time.Second, 2*time.Second))
	byEnd := weir.KeyBy(counts, func(c counted) uint64 { return millis(c.Window.End) })
	rows := weir.Aggregate(byEnd.Tumbling(2*time.Second), "hottest", func(h hottest, c counted) hottest {
		if c.Value > h.Count || c.Value == h.Count && c.Key < h.Key {
			h.Key, h.Count = c.Key, c.Value
		}
		return hottest{h.Key, h.Count, h.Keys + 1, h.Sum + hash(c.Key, c.Value)}
	}, nil)
	checksum(rows, p, func(r weir.Result[uint64, hottest]) uint64 {
		return hash(r.Key, r.Value.Key, r.Value.Count, r.Value.Keys, r.Value.Sum)
	})
}

func session(job *weir.Job, p *probe) {
	const gap = 999 * time.Millisecond
	events := timed(job, p, func(i, u uint64) uint64 { return i/50 + u%20_000 })
	checksum(countEvents(byKey(events).Sessions(gap)), p, func(r weir.Result[uint64, uint64]) uint64 {
		return hash(r.Key, millis(r.Window.Start), millis(r.Window.End.Add(-gap)), r.Value)
	})
}

func join(job *weir.Job, p *probe) {
	events := timed(job, p, p.anyKey)
	even := weir.Filter(events, func(e event) bool { return e.Value%2 == 0 })
	odd := weir.Filter(events, func(e event) bool { return e.Value%2 == 1 })
	rows := weir.IntervalJoin(byKey(even), byKey(odd), "join", -time.Second, time.Second, func(l, r event) [3]uint64 {
		return [3]uint64{l.Key, l.Value, r.Value}
	})
	checksum(rows, p, func(row [3]uint64) uint64 { return hash(row[:]...) })
}

// windows keeps one window open for each key, until the end of the input.
func windows(job *weir.Job, p *probe) {
	checksum(countEvents(byKey(timed(job, p, p.anyKey)).Tumbling(365*24*time.Hour)), p, hashCount)
}

func hashCount(r weir.Result[uint64, uint64]) uint64 { return hash(r.Key, r.Value) }

// timers sets a timer for each event, so far ahead that about p.keys are pending.
func timers(job *weir.Job, p *probe) {
	const eventsPerMilli = 100
	delay := time.Duration(p.keys/eventsPerMilli) * time.Millisecond
	events := timed(job, p, func(i, _ uint64) uint64 { return i }).Align(time.Second)
	fired := weir.Process(byKey(events), "remind", func(s *weir.Setup[uint64, uint64]) reminder {
		return reminder{delay, weir.NewTimer(s, "due", func(c *weir.Context[uint64, uint64]) error {
			c.Emit(c.Key())
			return nil
		})}
	})
	checksum(fired, p, mix)
}

type reminder struct {
	delay time.Duration
	timer weir.Timer
}

func (r reminder) Process(c *weir.Context[uint64, uint64], _ event) error {
	r.timer.Set(c.Time().Add(r.delay))
	return nil
}

func wordcount(job *weir.Job, p *probe) {
	lines := generate(job, p, func(i int64) string {
		line := make([]byte, 0, 80)
		for j := range uint64(10) {
			r := mix(10*uint64(i) + j)
			octave := uint64(1) << (r >> 32 % 17)
			for v := (octave + r&(octave-1)) * 7919; v > 0; v /= 26 {
				line = append(line, 'a'+byte(v%26))
			}
			line = append(line, ' ')
		}
		return string(line[:len(line)-1])
	})
	words := weir.FlatMap(lines, func(line string, emit func(string)) error {
		for word := range strings.SplitSeq(line, " ") {
			emit(word)
		}
		return nil
	})
	counts := weir.ProcessFunc(weir.KeyBy(words, itself), "count", func(c *weir.Context[string, pair], state weir.Value[int64], word string) error {
		var h uint64
		for i := range len(word) {
			h = h*131 + uint64(word[i])
		}
		n := state.Get() + 1
		state.Set(n)
		c.Emit(pair{h, uint64(n)})
		return nil
	})
	checksum(counts, p, hashPair)
}
