package chaos

import (
	"maps"
	"slices"
)

// A record is what every stream here carries. At is its timestamp in milliseconds,
// which is always odd. So no record lies just at the end of a session, where it
// would depend on the order of arrival whether it joins.
type record struct{ Key, Value, At int }

// Times are in milliseconds.
const (
	keys     = 11
	disorder = 12 // by which a record may be older than those before it in its split
	width    = 20 // of tumbling windows and of a tally's buckets
	span     = 30 // of sliding windows
	slide    = 10
	gap      = 9 // that ends a session
	reach    = 4 // of a join, both ways
)

// Count windows have these numbers of records.
const countSize, countSlide = 7, 3

// The functions that the job and the model share keep no state.

func scramble(r record) record {
	return record{(r.Key + r.Value) % keys, (r.Value*31 + 7) % 1_000_003, r.At}
}
func wanted(r record) bool    { return r.Value%3 != 0 }
func pair(l, r record) record { return record{l.Key, l.Value + 2*r.Value, max(l.At, r.At)} }
func coarse(r record) record  { return record{r.Key, r.Value % 2, r.At} }

func lapsOf(r record) int { return 1 + r.Value%4 }

func copies(r record) (out []record) {
	for i := range r.Value % 3 {
		out = append(out, record{(r.Key + i) % keys, r.Value + i, r.At})
	}
	return out
}

// The rest is the model, which knows nothing of the engine.

func mapped(in []record) (out []record) {
	for _, r := range in {
		out = append(out, scramble(r))
	}
	return out
}

func lapped(in []record) (out []record) {
	for _, r := range in {
		for range lapsOf(r) {
			r = scramble(r)
		}
		out = append(out, r)
	}
	return out
}

func filtered(in []record) (out []record) {
	for _, r := range in {
		if wanted(r) {
			out = append(out, r)
		}
	}
	return out
}

func flatMapped(in []record) (out []record) {
	for _, r := range in {
		out = append(out, copies(r)...)
	}
	return out
}

func counted(in []record) (out []record) {
	counts := map[int]int{}
	for _, r := range in {
		counts[r.Key]++
		out = append(out, record{Key: r.Key, Value: counts[r.Key]})
	}
	return out
}

func countWindowed(in []record) (out []record) {
	for _, r := range counted(in) {
		if r.Value%countSlide == 0 {
			out = append(out, record{Key: r.Key, Value: min(r.Value, countSize)})
		}
	}
	return out
}

func distinct(in []record) []record {
	seen := map[record]bool{}
	for _, r := range in {
		seen[coarse(r)] = true
	}
	return slices.Collect(maps.Keys(seen))
}

// windowed sums by key over windows that start at every multiple of step.
func windowed(in []record, size, step int) (out []record) {
	sums := map[[2]int]int{}
	for _, r := range in {
		for end := r.At/step*step + size; end > r.At; end -= step {
			sums[[2]int{r.Key, end}] += r.Value
		}
	}
	for w, sum := range sums {
		out = append(out, record{w[0], sum, w[1] - 1})
	}
	return out
}

func tallied(in []record) []record {
	out := windowed(in, width, width)
	for i := range out {
		out[i].Value *= 2 // once from the list, and once from the map
	}
	return out
}

func sessions(in []record) (out []record) {
	latest := map[int]int{} // each key's session, as an index into out
	for _, r := range slices.SortedFunc(slices.Values(in), func(a, b record) int { return a.At - b.At }) {
		if i, ok := latest[r.Key]; ok && r.At <= out[i].At {
			out[i] = record{r.Key, out[i].Value + r.Value, r.At + gap - 1}
		} else {
			latest[r.Key] = len(out)
			out = append(out, record{r.Key, r.Value, r.At + gap - 1})
		}
	}
	return out
}

func joined(left, right []record) (out []record) {
	for _, l := range left {
		for _, r := range right {
			if l.Key == r.Key && r.At >= l.At-reach && r.At <= l.At+reach {
				out = append(out, pair(l, r))
			}
		}
	}
	return out
}

// watermarks gives each record of one split the watermark before it as its value.
func watermarks(split []record) (out []record) {
	watermark := 0
	for _, r := range split {
		out = append(out, record{r.Key, watermark, r.At})
		watermark = max(watermark, r.At-disorder-1)
	}
	return out
}

// punctual divides one split by whether a record's tumbling window is still open.
func punctual(split []record) (onTime, late []record) {
	for i, met := range watermarks(split) {
		if r := split[i]; r.At/width*width+width-1 <= met.Value {
			late = append(late, r)
		} else {
			onTime = append(onTime, r)
		}
	}
	return onTime, late
}
