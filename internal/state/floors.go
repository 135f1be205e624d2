package state

import (
	"math"
	"sort"

	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// Floors are the watermarks that keys had reached before a restore. Subtasks
// may have been at different points, so after a rescale one subtask can hold
// keys with different floors.
type Floors struct {
	// list is sorted by hash, and covers all hashes of the space.
	list []snapshot.Floor
	// Min and Max are the lowest and the highest floor.
	Min, Max int64
}

// gatherFloors returns the floors of the hashes in [lo, hi).
func gatherFloors(parts []snapshot.Keyed, lo, hi uint64) Floors {
	f := Floors{Min: math.MaxInt64, Max: math.MinInt64}
	for _, part := range parts {
		for _, floor := range part.Floors {
			if floor.End > lo && lo < hi {
				lo = min(floor.End, hi)
				f.add(lo, floor.Watermark)
			}
		}
	}
	if lo < hi {
		f.add(hi, math.MinInt64)
	}
	return f
}

func (f *Floors) add(end uint64, watermark int64) {
	f.Min = min(f.Min, watermark)
	f.Max = max(f.Max, watermark)
	if n := len(f.list); n > 0 && f.list[n-1].Watermark == watermark {
		f.list[n-1].End = end
		return
	}
	f.list = append(f.list, snapshot.Floor{End: end, Watermark: watermark})
}

// Of returns the floor of the key with this hash.
func (f *Floors) Of(hash uint64) int64 {
	return f.list[sort.Search(len(f.list), func(i int) bool { return f.list[i].End > hash>>32 })].Watermark
}

// raised returns the floors for a checkpoint, with none below watermark.
func (f *Floors) raised(watermark int64) []snapshot.Floor {
	var out Floors
	for _, floor := range f.list {
		out.add(floor.End, max(floor.Watermark, watermark))
	}
	return out.list
}
