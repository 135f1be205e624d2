// Package keygroup maps keys to key groups, and key groups to subtasks.
//
// A key group is the unit in which keyed state moves when a job is rescaled.
// An operator has as many groups as its max parallelism, and each subtask owns
// a consecutive run of them. Snapshots are laid out by group, so [Hash] and
// [Of] are part of the stored format and must never change.
//
// It may import codec and base.
package keygroup

import "math/bits"

// Max is the largest number of key groups, and so the largest parallelism.
const Max = 32768

// minDefault leaves small jobs room to grow.
const minDefault = 128

// Of returns the group of a hashed key. It scales the upper half of the hash,
// which needs no division and leaves the lower half to hash tables.
func Of(hash uint64, groups int) int {
	return int((hash >> 32) * uint64(groups) >> 32)
}

// Subtask returns the subtask that owns a group.
func Subtask(group, groups, parallelism int) int {
	return group * parallelism / groups
}

// Default returns the number of groups for an operator that sets none: one and
// a half times its parallelism, rounded up to a power of two, within 128..Max.
func Default(parallelism int) int {
	p := min(parallelism, Max)
	wanted := min(max(p+p/2, minDefault), Max)
	return 1 << bits.Len(uint(wanted-1))
}

// A Range holds the groups from Start up to, but not including, End.
type Range struct{ Start, End int }

// RangeOf returns the groups that a subtask owns. It inverts [Subtask].
func RangeOf(subtask, groups, parallelism int) Range {
	return Range{
		Start: ceilDiv(subtask*groups, parallelism),
		End:   ceilDiv((subtask+1)*groups, parallelism),
	}
}

// Len returns the number of groups in r.
func (r Range) Len() int { return r.End - r.Start }

// Contains reports whether group is in r.
func (r Range) Contains(group int) bool { return r.Start <= group && group < r.End }

// Hashes returns the bounds for which a key is in r exactly if
// lo <= hash>>32 < hi. It inverts [Of].
func (r Range) Hashes(groups int) (lo, hi uint64) {
	n := uint64(groups)
	return ceilDiv(uint64(r.Start)<<32, n), ceilDiv(uint64(r.End)<<32, n)
}

func ceilDiv[N int | uint64](a, b N) N { return (a + b - 1) / b }
