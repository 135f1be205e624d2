package keygroup

import (
	"math"
	"strings"
	"testing"
	"unsafe"

	"github.com/weir/weir/internal/codec"
)

// Snapshots depend on these values. If this fails, fix the code.
func TestKeysStayInTheirGroups(t *testing.T) {
	check := func(canonical []byte, typed, want uint64, group int) {
		t.Helper()
		if hash := Hash(canonical); hash != want || typed != want || Of(hash, 128) != group {
			t.Errorf("%x: hashes %#x and %#x in group %d, want %#x in %d", canonical, hash, typed, Of(hash, 128), want, group)
		}
	}
	check([]byte("\xa0"), hashOf(t, ""), 0x2d06800538d394c2, 22)
	check([]byte("\xa1a"), hashOf(t, "a"), 0xe6c632b61e964e1f, 115)
	check([]byte("\xa3abc"), hashOf(t, "abc"), 0x78af5f94892f3950, 60)
	check([]byte{0}, hashOf(t, 0), 0xe220a8397b1dcdaf, 113)
	check([]byte{0}, hashOf(t, uint8(0)), 0xe220a8397b1dcdaf, 113)
	check([]byte{0xff}, hashOf(t, -1), 0xe4d971771b652c20, 114)
	check([]byte{0xff}, hashOf(t, int16(-1)), 0xe4d971771b652c20, 114)
	check([]byte{0x92, 1, 2}, hashOf(t, [2]int{1, 2}), 0x593dee82e80d5611, 44)
}

// hashOf also checks that the typed hash is that of the key's bytes.
func hashOf[K comparable](t *testing.T, key K) uint64 {
	t.Helper()
	keys, err := codec.ForKey[K]()
	if err != nil {
		t.Fatal(err)
	}
	hasher := NewHasher(keys.Plan())
	hash := hasher.Hash(unsafe.Pointer(&key))
	if stored := Hash(keys.Append(nil, key)); hash != stored {
		t.Errorf("%T %[1]v has hash %#x, but %#x when it is stored", key, hash, stored)
	}
	return hash
}

func TestTypedKeysHashAsTheirBytesDo(t *testing.T) {
	type name string
	for shift := range 64 {
		n := int64(1) << shift
		for _, n := range []int64{n, n - 1, -n, -n - 1} {
			hashOf(t, n)
			hashOf(t, uint64(n))
			hashOf(t, int32(n))
			hashOf(t, [2]int32{int32(n), 1}) // of a word's size, but no integer
		}
		hashOf(t, name(strings.Repeat("x", 1<<(shift%18))))
	}
}

func TestSimilarKeysSpreadEvenly(t *testing.T) {
	const groups, share = 100, 1000
	var counts [groups]int
	for key := range groups * share {
		counts[Of(mix(uint64(key)), groups)]++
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
