package weir

import (
	"context"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/coordinator"
	"github.com/weir/weir/storage"
)

// Restore says what a job starts from, and what it may leave behind.
type Restore struct {
	// Path names a savepoint's folder, or a retained checkpoint's file in a
	// checkpoints folder, by path or URL. The job copies it into its first checkpoint, never changes
	// it, and does not need it afterwards. If the job's own folder has newer
	// checkpoints that descend from it, the job resumes those, so the setting can
	// stay. If it has others, the start is refused.
	Path string
	// Rewind goes back to Path in spite of newer checkpoints, so the output since
	// then is repeated. It does so once: the next start with the same settings
	// resumes what came after.
	Rewind bool
	// AllowNonRestoredState drops the state of operators and states that the job no
	// longer has. It also applies without a Path.
	AllowNonRestoredState bool
}

// Formerly gives names that the operator has had, newest first. It takes over the
// state stored under the first that a snapshot has, if none is under its own.
func (s Stream[T]) Formerly(names ...string) Stream[T] {
	s.emitter("Formerly").formerly(names)
	return s
}

func (n *node) formerly(names []string) {
	n.code.Signature.Formerly = append(n.code.Signature.Formerly, names...)
}

// StateFormerly is like Formerly, for one of the operator's states.
func (s Stream[T]) StateFormerly(state string, names ...string) Stream[T] {
	sig := &s.emitter("StateFormerly").code.Signature
	if sig.FormerStates == nil {
		sig.FormerStates = map[string]string{}
	}
	for _, name := range names {
		sig.FormerStates[name] = state
	}
	return s
}

// Migrate tells the operator how to convert what it has stored under former
// types, be they keys, values, or parts of them. Added, removed and reordered
// fields and widened numbers need no migration.
//
//	totals.Migrate(codec.Migrate(func(cents int64) (Money, error) { return Money{cents, "EUR"}, nil }))
//
// Migrations run once, before a record is read. One that no longer applies does
// nothing, so it can stay.
func (s Stream[T]) Migrate(migrations ...codec.Migration) Stream[T] {
	sig := &s.emitter("Migrate").code.Signature
	sig.Migrations = append(sig.Migrations, migrations...)
	return s
}

// A RestoreReport says what a start would do with the stored state.
type RestoreReport struct {
	// From is the savepoint or checkpoint; empty at a fresh start.
	From string
	// Rewinds says that committed output would be repeated.
	Rewinds bool
	States  []RestoredState
}

// A Fate is what a start does with one state.
type Fate string

// The fates. A state is empty if the job has it and the snapshot does not.
const (
	StateKept     Fate = "kept"
	StateMigrated Fate = "migrated"
	StateDropped  Fate = "dropped"
	StateEmpty    Fate = "empty"
)

// A RestoredState is one state and its fate.
type RestoredState struct {
	// State is empty if the whole operator is dropped.
	Operator, State string
	Fate            Fate
	// Details name former names, migrations, and fields added or dropped.
	Details []string
}

// DryRun reports what [Job.Start] would do with the stored state, and returns the
// error with which it would refuse. It verifies all files and runs all migrations.
// It changes nothing, opens no source or sink, and works beside a running job.
func (j *Job) DryRun(ctx context.Context) (RestoreReport, error) {
	spec, err := j.spec()
	if err != nil {
		return RestoreReport{}, err
	}
	defer spec.Disconnect()

	if _, err := j.Placement(); err != nil {
		return RestoreReport{}, err
	}
	if spec.Storage == nil {
		spec.Storage = storage.Memory()
	}
	r, err := spec.Start(coordinator.NewStore(spec.Storage, spec.Checkpoints, ""), "").DryRun(ctx)
	report := RestoreReport{From: r.From, Rewinds: r.Rewinds}
	for _, c := range r.Changes {
		report.States = append(report.States, RestoredState{c.Operator, c.State, Fate(c.Fate), c.Details})
	}
	return report, err
}
