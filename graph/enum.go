package graph

import "fmt"

// Kind is the role of a node.
type Kind uint8

// The kinds of node.
const (
	Source   Kind = iota // has no inputs
	Operator             // has inputs, and may have outputs
	Sink                 // has side outputs only
)

var kindNames = []string{Source: "source", Operator: "operator", Sink: "sink"}

func (k Kind) String() string { return enumName(kindNames, k) }

// MarshalText returns the same name as String.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// Chaining limits the chains that a node can be part of.
type Chaining uint8

// The limits on chaining.
const (
	ChainDefault    Chaining = iota // chain wherever possible
	StartNewChain                   // chain to outputs only
	DisableChaining                 // chain to nothing
	AlwaysChain                     // chain to the input wherever possible, even if the job disables chaining
)

var chainingNames = []string{
	ChainDefault:    "default",
	StartNewChain:   "start-new-chain",
	DisableChaining: "disabled",
	AlwaysChain:     "always",
}

func (c Chaining) String() string { return enumName(chainingNames, c) }

// MarshalText returns the same name as String.
func (c Chaining) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// A Partitioner says which subtasks of an edge's target receive a record.
type Partitioner uint8

// The partitioners. Each comment says which subtasks receive a record.
const (
	Unspecified Partitioner = iota // Forward between equal parallelisms, else Rebalance
	Forward                        // the one with the sender's index
	Rebalance                      // each in turn
	Rescale                        // each of the sender's share in turn
	Shuffle                        // a random one
	Broadcast                      // all
	Global                         // the first
	Hash                           // the owner of the record's key group
	Custom                         // the one that a user function picks
)

var partitionerNames = []string{
	Unspecified: "unspecified",
	Forward:     "forward",
	Rebalance:   "rebalance",
	Rescale:     "rescale",
	Shuffle:     "shuffle",
	Broadcast:   "broadcast",
	Global:      "global",
	Hash:        "hash",
	Custom:      "custom",
}

func (p Partitioner) String() string { return enumName(partitionerNames, p) }

// MarshalText returns the same name as String.
func (p Partitioner) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

func enumName[E ~uint8](names []string, e E) string {
	if int(e) < len(names) {
		return names[e]
	}
	return fmt.Sprintf("%T(%d)", e, uint8(e))
}

// A ShuffleMode says when the target of an edge gets its records.
type ShuffleMode uint8

// The shuffle modes.
const (
	Pipelined ShuffleMode = iota // as they are emitted
	Blocking                     // from disk, once their sender has finished
)

var shuffleNames = []string{Pipelined: "pipelined", Blocking: "blocking"}

func (m ShuffleMode) String() string { return enumName(shuffleNames, m) }

// MarshalText returns the same name as String.
func (m ShuffleMode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// A ScheduleMode says when subtasks start.
type ScheduleMode uint8

// The schedule modes.
const (
	ScheduleDefault ScheduleMode = iota // LazyFromSources with a blocking edge, else Eager
	Eager                               // all at once
	LazyFromSources                     // region by region, as input and slots allow
)

var scheduleNames = []string{ScheduleDefault: "default", Eager: "eager", LazyFromSources: "lazy-from-sources"}

func (m ScheduleMode) String() string { return enumName(scheduleNames, m) }

// MarshalText returns the same name as String.
func (m ScheduleMode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// An InputConstraint says which of the subtasks that it reads over blocking edges
// must have finished before a lazy schedule starts a subtask.
type InputConstraint uint8

// The input constraints.
const (
	AllInputs InputConstraint = iota
	AnyInput                  // one, while the others have at least started
)

var constraintNames = []string{AllInputs: "all", AnyInput: "any"}

func (c InputConstraint) String() string { return enumName(constraintNames, c) }

// MarshalText returns the same name as String.
func (c InputConstraint) MarshalText() ([]byte, error) { return []byte(c.String()), nil }
