package checkpoint

import (
	"fmt"
	"slices"
	"strings"
)

// Alignment says what a checkpoint does about the records that are queued
// between tasks. Savepoints and a job's last checkpoint are always aligned.
type Alignment uint8

const (
	// Aligned waits until they have been processed, so back-pressure slows it.
	Aligned Alignment = iota
	// Unaligned stores those on hash, rebalance and shuffle edges, whose record
	// types package codec must then accept.
	Unaligned
	// Auto starts aligned, and turns unaligned after [Config.AlignmentTimeout].
	Auto
	// AtLeastOnce waits as Aligned does, but holds no input back meanwhile. After
	// a failure records may be repeated; none is lost.
	AtLeastOnce
)

var alignments = []string{"aligned", "unaligned", "auto", "at-least-once"}

// String returns the name that [Alignment.UnmarshalText] takes.
func (a Alignment) String() string {
	if a > AtLeastOnce {
		return fmt.Sprintf("Alignment(%d)", uint8(a))
	}
	return alignments[a]
}

// MarshalText implements [encoding.TextMarshaler].
func (a Alignment) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText takes "aligned", "unaligned", "auto" or "at-least-once".
func (a *Alignment) UnmarshalText(text []byte) error {
	i := slices.Index(alignments, string(text))
	if i < 0 {
		return fmt.Errorf("it must be one of %s", strings.Join(alignments, ", "))
	}
	*a = Alignment(i)
	return nil
}

// StoresRecords reports whether a checkpoint may hold queued records.
func (a Alignment) StoresRecords() bool { return a == Unaligned || a == Auto }
