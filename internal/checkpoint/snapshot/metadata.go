// Package snapshot owns the stored form of checkpoints: the metadata, the
// files that it names, and their checksums and versions. docs/formats.md
// specifies the bytes.
package snapshot

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/codec"
)

// Metadata describes one checkpoint, which exists once this is durable.
type Metadata struct {
	ID ID
	// Origin is the checkpoint at whose barriers the state was taken. It is
	// older than ID in the first checkpoint of an epoch, which repeats the one
	// that the epoch resumed, and zero when that was none.
	Origin ID
	Job    string
	// Lineage identifies a history of checkpoints. A fresh start, a rewind or a restore from
	// elsewhere begins a new one.
	Lineage string
	// Ancestors are the lineages that this one descends from, the parent first.
	Ancestors []string
	// Restored is where the lineage branched off, if it was restored from a path.
	Restored Source
	// Keep is a checkpoint that retention spares: the last before a migration, or
	// the one that was rewound to.
	Keep ID
	// Savepoint is set in a savepoint, and tells it from all others. Edited says
	// that it is no longer what the job had at Origin.
	Savepoint string
	Edited    bool
	Created   time.Time
	// Terminal says that the job has ended: all windows have fired.
	Terminal bool
	// Drained says that a drain has begun. Time may have ended for some operators,
	// so a job that resumes goes on with it.
	Drained bool
	// Pinned are the settings that must not change while the job has state.
	Pinned    map[string]string
	Operators []Operator
	// Artifacts are not in savepoints.
	Artifacts []Artifact `json:",omitempty"`
}

// A Source is a snapshot that a job was restored from.
type Source struct {
	Identity string
	Path     string
	Rewound  bool
}

// Identity is the same for a snapshot wherever it is moved, and for no other.
func (m *Metadata) Identity() string { return cmp.Or(m.Savepoint, m.Lineage+"/"+m.Origin.String()) }

// Operator is the state of all subtasks of one operator.
type Operator struct {
	Signature Signature
	// Keyed and Lists have an element for each subtask.
	Keyed []Keyed
	Lists []Lists
	// Splits are a source's, in the order in which they were listed.
	Splits []Split
	// Exhausted says that the source will list no more splits, and that all are done.
	Exhausted bool
	// Txns are a sink's prepared transactions, oldest first.
	Txns []Txn
	// Previous names a sink's last commit before the one that commits Txns. Latest names the commit
	// of Txns, or equals Previous if there are none. They are kept for a weir.Confirmer.
	Previous, Latest CommitID `json:",omitzero"`
	Counts           Counts
	// ChannelState has an element for each subtask, or none at all if the barriers overtook
	// nothing. Its records name their edge by an index into Edges.
	ChannelState []ChannelState `json:"Backlog,omitempty"`
	Edges        []Edge         `json:",omitempty"`
}

// A Signature is what an operator declares about its state, before it runs.
type Signature struct {
	Name string
	// Kind tells operators apart whose states mean different things.
	Kind string
	// Settings are those that give the state its meaning, such as a window size.
	Settings string
	// Key is nil unless the operator is keyed.
	Key *codec.Schema
	// States are the keyed states. A state's index is its number in stored keys.
	States []State
	// Local are the operator states, which belong to subtasks and not to keys.
	Local []State

	// The remaining fields are not stored. Only a job that declares the operator knows them.
	UpgradeKey Upgrader          `json:"-"`
	Migrations []codec.Migration `json:"-"`
	Formerly   []string          `json:"-"`
	// Origins are the operators whose whole output this one must have seen.
	Origins []string `json:"-"`
	// FormerStates maps former names of states to today's.
	FormerStates map[string]string `json:"-"`
	// Queryable gives the form of the answers for each state that can be queried.
	Queryable map[string]codec.Schema `json:"-"`
}

// ProcessKind is the [Signature.Kind] of keyed operators whose states users declare.
const ProcessKind = "process"

// State declares one state.
type State struct {
	Name  string
	Kind  StateKind
	Entry *codec.Schema // Entry is the schema of a map's keys.
	Value codec.Schema

	UpgradeEntry, UpgradeValue Upgrader `json:"-"`
}

// StateIndex returns the index of the state with the given name, or -1.
func StateIndex(states []State, name string) int {
	return slices.IndexFunc(states, func(s State) bool { return s.Name == name })
}

// An Upgrader is the Upgrade method of a codec.
type Upgrader func(stored codec.Schema, migrations []codec.Migration) (codec.Upgrade, error)

// Owner returns the name of the state that this one belongs to, which for most
// is its own. The chunks and deadlines of "x" are named "x/…".
func (s State) Owner() string {
	owner, _, _ := strings.Cut(s.Name, "/")
	return owner
}

// StateKind says how a state is laid out, and how it moves between subtasks.
type StateKind string

// The kinds of keyed state.
const (
	ValueState      StateKind = "value"
	PaneState       StateKind = "panes"
	ScheduleState   StateKind = "timed values"
	ListState       StateKind = "list"
	ListChunks      StateKind = "list chunks"
	MapState        StateKind = "map"
	TimerState      StateKind = "timers"
	ClockTimerState StateKind = "clock timers"
	// These two give another state its time to live.
	DeadlineState StateKind = "deadlines"
	ExpiryState   StateKind = "expiry timers"
)

// The kinds of state that belongs to subtasks, not keys.
const (
	SplitListState StateKind = "even-split list"
	UnionListState StateKind = "union list"
	BroadcastState StateKind = "broadcast map"
	PositionState  StateKind = "split positions"
	TxnState       StateKind = "transactions"
)

// A Floor is the watermark that some keys have reached: those whose hash has
// its upper half below End, and not below that of the floor before. Unlike a
// key group, such a range keeps its meaning when max parallelism changes.
type Floor struct {
	End       uint64
	Watermark int64
}

// Lists holds the encoded items of one subtask's list states, by state name.
type Lists map[string][][]byte

// Size returns the bytes of all items.
func (l Lists) Size() (bytes int) {
	for _, items := range l {
		for _, item := range items {
			bytes += len(item)
		}
	}
	return bytes
}

// Split is a source's split.
type Split struct {
	ID        string
	Position  []byte
	Watermark int64
	Endless   bool
	Done      bool
}

// Txn is a sink's prepared transaction.
type Txn struct {
	Lineage    string
	Checkpoint ID
	Subtask    int
	// Value may hold a sink's whole output, so it is stored beside the JSON.
	Value []byte `json:"-"`
}

// A CommitID names a sink's commit by its newest transaction. See weir.CommitID.
type CommitID struct {
	Job, Sink  string
	Lineage    string
	Checkpoint ID
}

// NoteLatest sets Latest from Previous and Txns, which the named job has prepared.
func (op *Operator) NoteLatest(job string) {
	op.Latest = op.Previous
	if len(op.Txns) > 0 {
		newest := op.Txns[len(op.Txns)-1]
		op.Latest = CommitID{job, op.Signature.Name, newest.Lineage, newest.Checkpoint}
	}
}

// Counts are an operator's running totals. They are part of the checkpoint, so
// records that are read again after a failure count once.
type Counts struct {
	Read        int64 // Read counts the records of a source.
	Written     int64 // Written counts the records of a sink.
	Late        int64
	DeadLetters int64
	Future      int64
}

// Plus returns the sums.
func (c Counts) Plus(d Counts) Counts {
	return Counts{c.Read + d.Read, c.Written + d.Written, c.Late + d.Late, c.DeadLetters + d.DeadLetters, c.Future + d.Future}
}

// Max returns the higher of each.
func (c Counts) Max(d Counts) Counts {
	return Counts{max(c.Read, d.Read), max(c.Written, d.Written), max(c.Late, d.Late), max(c.DeadLetters, d.DeadLetters), max(c.Future, d.Future)}
}

// A Part is one subtask's share of an [Operator].
type Part struct {
	Keyed *Keyed
	Lists Lists
	// Splits are those that the subtask has been given in this attempt.
	Splits []Split
	Txns   []Txn
	// Counts cover this attempt only.
	Counts Counts
	// ChannelState is set for the head of a chain that has input channels. Unaligned says that the
	// barriers overtook what was queued in them.
	ChannelState *ChannelState
	Unaligned    bool
	// Uploaded is the number of bytes written to storage for this part.
	Uploaded int64
}

// Operator returns the state of the operator with that name, which is empty if
// there is none.
func (m *Metadata) Operator(name string) *Operator {
	for i := range m.Operators {
		if m.Operators[i].Signature.Name == name {
			return &m.Operators[i]
		}
	}
	return new(Operator)
}

// Clone returns a copy in which operators and their keyed parts can be replaced.
func (m *Metadata) Clone() *Metadata {
	c := *m
	c.Operators = slices.Clone(m.Operators)
	for i := range c.Operators {
		c.Operators[i].Keyed = slices.Clone(c.Operators[i].Keyed)
	}
	return &c
}

// Committed returns a [Metadata.Clone] without transactions.
func (m *Metadata) Committed() *Metadata {
	c := m.Clone()
	for i := range c.Operators {
		op := &c.Operators[i]
		op.Txns = nil
		op.Previous = op.Latest
	}
	return c
}

// Files yields every file that the checkpoint needs besides its metadata, inline or not.
func (m *Metadata) Files() iter.Seq[File] {
	return func(yield func(File) bool) {
		for _, a := range m.Artifacts {
			for _, f := range a.Files {
				if !yield(f.Blob) {
					return
				}
			}
		}
		for _, op := range m.Operators {
			for _, b := range op.ChannelState {
				if b.File != nil && !yield(*b.File) {
					return
				}
			}
			for _, k := range op.Keyed {
				for _, f := range k.AllFiles() {
					if !yield(*f) {
						return
					}
				}
			}
		}
	}
}
