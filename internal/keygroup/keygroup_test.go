package keygroup

import (
	"math"
	"strconv"
	"testing"
)

// Snapshots depend on these values. If this fails, fix the code.
func TestKeysStayInTheirGroups(t *testing.T) {
	for _, c := range []struct {
		key   string
		hash  uint64
		group int
	}{
		{"", 0x2d06800538d394c2, 22},
		{"a", 0xe6c632b61e964e1f, 115},
		{"abc", 0x78af5f94892f3950, 60},
	} {
		hash := Hash([]byte(c.key))
		if group := Of(hash, 128); hash != c.hash || group != c.group {
			t.Errorf("%q: hash %#x in group %d, want %#x in %d", c.key, hash, group, c.hash, c.group)
		}
	}
}

func TestSimilarKeysSpreadEvenly(t *testing.T) {
	const groups, share = 100, 1000
	var counts [groups]int
	for key := range groups * share {
		counts[Of(Hash([]byte(strconv.Itoa(key))), groups)]++
	}
	for group, n := range counts {
		if n < share*85/100 || n > share*115/100 {
			t.Errorf("group %d has %d keys, want about %d", group, n, share)
		}
	}
}

// The ranges of all subtasks must tile both the groups and the hashes, and
// agree with Subtask and Of at their borders.
func TestRangesInvertTheMappings(t *testing.T) {
	for _, groups := range []int{1, 2, 3, 7, 10, 128, 1000, Max - 1, Max} {
		for _, parallelism := range []int{1, 2, 3, 7, 127, groups/2 + 1, groups} {
			if parallelism <= groups {
				checkTiling(t, groups, parallelism)
			}
		}
	}
}

func checkTiling(t *testing.T, groups, parallelism int) {
	t.Helper()
	nextGroup, nextHash := 0, uint64(0)
	for subtask := range parallelism {
		r := RangeOf(subtask, groups, parallelism)
		lo, hi := r.Hashes(groups)
		for claim, holds := range map[string]bool{
			"follows the last": r.Start == nextGroup && lo == nextHash,
			"is a fair share":  r.Len() == groups/parallelism || r.Len() == groups/parallelism+1,
			"inverts Subtask":  Subtask(r.Start, groups, parallelism) == subtask && Subtask(r.End-1, groups, parallelism) == subtask,
			"inverts Of":       Of(lo<<32, groups) == r.Start && Of(hi<<32-1, groups) == r.End-1,
			"is half-open":     r.Contains(r.Start) && !r.Contains(r.Start-1) && !r.Contains(r.End),
		} {
			if !holds {
				t.Fatalf("subtask %d of %d, %d groups: untrue that %v %s", subtask, parallelism, groups, r, claim)
			}
		}
		nextGroup, nextHash = r.End, hi
	}
	if nextGroup != groups || nextHash != 1<<32 {
		t.Fatalf("%d subtasks, %d groups: ranges end at group %d, hash %#x", parallelism, groups, nextGroup, nextHash)
	}
}

func TestDefault(t *testing.T) {
	for parallelism, want := range map[int]int{1: 128, 85: 128, 86: 256, 171: 256, 172: 512, Max: Max, math.MaxInt: Max} {
		if got := Default(parallelism); got != want {
			t.Errorf("Default(%d) = %d, want %d", parallelism, got, want)
		}
	}
}
