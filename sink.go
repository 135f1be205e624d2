package weir

import (
	"context"
	"time"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/restart"
)

// A Sink takes records of type T out of a job, in two phases. At a checkpoint
// each [Writer] prepares what it has written and describes it with a value of
// type X, which the checkpoint stores, so package codec must accept it. Once
// the checkpoint is complete, the sink commits those transactions.
//
// A sink keeps the exactly-once guarantee if a prepared transaction can be
// committed after any crash, and committing it twice has no further effect.
//
// The contexts that it gets carry [Config.Schemes], for [storage.OpenBucket].
type Sink[T, X any] interface {
	// Recover runs at every start, before any writer is opened. It commits
	// pending, the transactions of the checkpoint that the job resumes, which
	// may have been committed already. Then it discards whatever else the
	// lineage, or its ancestors, left unfinished.
	Recover(ctx context.Context, start Start, pending []Txn[X]) error

	// Open returns the writer of one subtask. Subtasks call it concurrently.
	// ctx lasts as long as the writer. The epoch may be later than Recover's, if
	// other parts of the job have restarted since.
	Open(ctx context.Context, start Start, subtask int) (Writer[T, X], error)

	// Commit publishes the transactions of a complete checkpoint, oldest first.
	// It runs beside the writers and must not depend on them: they may be gone,
	// or in another process. Calls never overlap each other or Recover, and
	// txns is never empty. After an error the job restarts, and Recover gets
	// the same transactions.
	Commit(ctx context.Context, txns []Txn[X]) error
}

// SubtaskRecoverer is an optional part of a [Sink]. With it, a failure in one
// subtask need not restart the sink's others.
type SubtaskRecoverer[X any] interface {
	// RecoverSubtasks is Recover for some subtasks, whose new writers are then
	// opened with start. pending holds only their transactions. The other writers go
	// on under their earlier epoch, and all that is theirs must be left alone.
	RecoverSubtasks(ctx context.Context, start Start, subtasks []int, pending []Txn[X]) error
}

// EarlyCommitter is an optional part of a [Sink] that has much to send at a commit, and
// can keep that out of sight until a last, short step.
type EarlyCommitter[X any] interface {
	// CommitEarly takes the place of Commit, and is called while the checkpoint is still
	// being written. complete waits for that, and may be called again. Nothing may be
	// published before it has returned nil. After an error from it, CommitEarly discards
	// what it has sent, and the transactions come again with a later checkpoint, or never.
	CommitEarly(ctx context.Context, txns []Txn[X], complete func() error) error
}

// Confirmer is an optional part of a [Sink] whose destination can lose what has been
// committed, as a database does when it fails over to a lagging replica. For such a sink the
// job keeps the [CommitID] of the last commit in its checkpoints and savepoints, and passes it
// as Previous in [Start] and in each [Txn]. A sink that finds that commit gone should refuse
// to go on.
type Confirmer interface {
	// Confirm returns an error if the destination lacks the last commit. It takes the place
	// of Commit when the job ends with a checkpoint that holds no transaction of the sink.
	Confirm(ctx context.Context, last CommitID) error
}

// OrderedSink is an optional part of a [Sink] in which the last record for a key wins.
type OrderedSink interface {
	// NeedsOrder reports whether it does. The sink and the operators before it, back to a source or a
	// keyed one, then take the parallelism of their input unless they are given one. So no record
	// overtakes another, as it could after a rebalance.
	NeedsOrder() bool
}

// KeyedSink is an optional part of a [Sink] that needs the records of one key in one subtask,
// since those of different subtasks have no order. It is an [OrderedSink] too, unless it has no partitioner.
type KeyedSink[T any] interface {
	// Partitioner returns what [To] passes to [Stream.PartitionBy], or nil if any subtask
	// will do. Subtasks call that function concurrently.
	Partitioner() func(v T, n int) int
}

// A CommitID names a commit by its newest transaction. The zero value stands for none.
type CommitID struct {
	// Job and Sink are the names that they had when the transaction was prepared.
	Job, Sink  string
	Lineage    string
	Checkpoint checkpoint.ID
}

// A Writer writes the records of one subtask. Its methods are called by one
// goroutine.
type Writer[T, X any] interface {
	// Write adds a record to the open transaction. The writer may keep the
	// record, but must not change it. An error fails the task, unless it is
	// marked with [BadRecord].
	Write(v T) error
	// Prepare makes the open transaction durable without publishing it, and
	// begins the next. It returns ok false if there is nothing to commit. last
	// says that no records will follow, so nothing should be held back. The job
	// stores a copy of txn at once, so the writer may reuse its memory.
	Prepare(id TxnID, last bool) (txn X, ok bool, err error)
	// Close discards what has not been prepared, and leaves the rest alone.
	Close() error
}

// BadRecord marks an error of [Writer.Write] as the fault of the record, such as a
// value that the sink's format cannot hold; err should name the field. The writer
// must have kept nothing of the record, and be ready for the next.
//
// The record goes to the sink's [Outlet.DeadLetters] if the job reads them, and
// otherwise ends the job, without restarts. BadRecord(nil) is nil.
func BadRecord(err error) error {
	if err == nil {
		return nil
	}
	return restart.Permanent(badRecordError{err})
}

type badRecordError struct{ error }

func (e badRecordError) Unwrap() error { return e.error }

// BufferingWriter is an optional part of a [Writer] that keeps records in memory, to put
// them into the checkpoint as its transaction. That is limited to 1 GiB, and its byte slices
// are reused once the commit has returned.
type BufferingWriter interface {
	// Full is called after each Write. Once it returns true, the job pauses its sources
	// and takes a checkpoint as soon as the last one is committed. Records that are under
	// way still arrive. A staged job, which has only one checkpoint, goes on.
	Full() bool
}

// WatermarkListener is an optional part of a [Writer].
type WatermarkListener interface {
	// Watermark is called before each Prepare, with the watermark that has reached the subtask.
	// That is far in the past while there is none, and far in the future once all input has ended.
	Watermark(t time.Time)
}

// SavepointListener is an optional part of a [Writer] whose commits may hold records back for later
// ones, as in a file that stays open. Such a writer needs it, since a savepoint keeps no transactions.
type SavepointListener interface {
	// Savepoint says that the next Prepare is for one, and must hold nothing back. Records may follow.
	Savepoint()
}

// Start describes one start, or restart, of a job to a sink.
type Start struct {
	// Job and Sink are the names of the job and of the sink in it.
	Job, Sink string
	// Lineage identifies one history of the job: it lasts across restarts, and
	// changes when the job starts from nothing, is rewound, or is restored into a new folder
	// or from an edited savepoint. It is made of lower-case letters and digits.
	Lineage string
	// Ancestors are the lineages that this one branched from, its parent first.
	Ancestors []string
	// Epoch is higher than at all earlier starts of the lineage. Whatever is
	// marked with a higher one belongs to a successor and must be left alone.
	Epoch uint64
	// Resumed is the checkpoint whose state the job resumes; zero if none. No
	// later transaction of this lineage has been committed.
	Resumed checkpoint.ID
	// Rewound says that the user has asked to repeat what ancestors committed after
	// the lineage branched off. Otherwise a sink that finds such output should refuse.
	Rewound bool
	// Previous is the last commit before that of the pending transactions. Only a
	// [Confirmer] is told.
	Previous CommitID
}

// A Txn is a prepared transaction.
type Txn[X any] struct {
	ID TxnID
	// Value is a copy of what [Writer.Prepare] returned. It must not be changed.
	Value X
	// Previous is the last commit before the one that includes this transaction. Only a
	// [Confirmer] is told.
	Previous CommitID
}

// TxnID identifies a transaction among all those of one sink, for good.
type TxnID struct {
	Lineage string
	// Checkpoint is the one at whose barrier the transaction was prepared. If
	// that one fails, the transaction is committed with a later one.
	Checkpoint checkpoint.ID
	Subtask    int
}
