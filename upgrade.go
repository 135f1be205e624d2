package weir

import (
	"context"
	"errors"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/checkpoint/store"
	plans "github.com/weir/weir/internal/codec"
	"github.com/weir/weir/savepoint/settings"
	"github.com/weir/weir/storage"
)

// Restore says what a job starts from, and what it may leave behind. It is the same type as
// savepoint.RestoreSettings.
type Restore = settings.Restore

// Formerly gives names that the operator has had, newest first. It takes over the
// state stored under the first that a snapshot has, if none is under its own.
func (s Stream[T]) Formerly(names ...string) Stream[T] {
	s.core.emitter("Formerly").formerly(names)
	return s
}

//go:noinline
func (n *node) formerly(names []string) {
	n.code.Signature.Formerly = append(n.code.Signature.Formerly, names...)
}

// StateFormerly is like Formerly, for one of the operator's states.
func (s Stream[T]) StateFormerly(state string, names ...string) Stream[T] {
	s.core.emitter("StateFormerly").stateFormerly(state, names)
	return s
}

func (n *node) stateFormerly(state string, names []string) {
	sig := &n.code.Signature
	if len(names) == 0 {
		n.mistake("StateFormerly needs a former name for state %q", state)
	}
	if sig.FormerStates == nil {
		sig.FormerStates = map[string]string{}
	}
	for _, name := range names {
		if other, ok := sig.FormerStates[name]; ok && other != state {
			n.mistake("states %q and %q cannot both have been named %q", other, state, name)
		}
		sig.FormerStates[name] = state
	}
}

// Migrate tells the operator how to convert what it has stored under former
// types, be they keys, values, or parts of them. A field that is added, removed or
// moved needs no migration. Nor does a widened number, or a value other than a slice
// or a map that has become a pointer. But one whose old type is the stored one runs
// all the same; [codec.Migrate] has the rule. A renamed field needs one.
//
//	totals.Migrate(codec.Migrate(func(cents int64) (Money, error) { return Money{cents, "EUR"}, nil }))
//
// Migrations run once, before a record is read. One that no longer applies does
// nothing, so it can stay; [Job.DryRun] lists it. It is a mistake to give one to an
// operator without state.
func (s Stream[T]) Migrate(migrations ...codec.Migration) Stream[T] {
	s.core.emitter("Migrate").migrate(migrations)
	return s
}

//go:noinline
func (n *node) migrate(migrations []codec.Migration) {
	n.code.Signature.Migrations = append(n.code.Signature.Migrations, migrations...)
}

// checkMigrations finds the migrations that could apply to no snapshot at all.
func (j *Job) checkMigrations(n *node) (errs []error) {
	sig := n.code.Signature
	if len(sig.Migrations) > 0 && len(sig.States)+len(sig.Local) == 0 {
		return []error{errors.New("it has no state to migrate; call Migrate on the stream of the operator that has")}
	}
	for _, m := range sig.Migrations {
		errs = append(errs, plans.CheckMigration(m, j.cfg.Codecs))
	}
	return errs
}

// A RestoreReport says what a start would do with the stored state.
type RestoreReport struct {
	// From is the savepoint or checkpoint. It is empty at a fresh start.
	From string
	// Rewinds says that committed output would be repeated.
	Rewinds bool
	States  []RestoredState
	// Notes say why From is not [Restore.Path], and which migrations are not used.
	Notes []string
}

// A Fate is what a start does with one state.
type Fate string

// The fates. A state is empty if the job has it and the snapshot does not, and
// refused if the job cannot take it over as it is stored.
const (
	StateKept     Fate = "kept"
	StateMigrated Fate = "migrated"
	StateDropped  Fate = "dropped"
	StateEmpty    Fate = "empty"
	StateRefused  Fate = "refused"
)

// A RestoredState is one state and its fate.
type RestoredState struct {
	// State is empty if the whole operator is dropped or refused.
	Operator, State string
	Fate            Fate
	// Details name former names, migrations, and fields added or dropped.
	Details []string
}

// DryRun reports what [Job.Start] would do with the stored state, and returns the
// error with which it would refuse. It verifies all files and runs all migrations.
// It changes nothing, and works beside a running job. It opens no source or sink,
// so those may still refuse the start.
func (j *Job) DryRun(ctx context.Context) (RestoreReport, error) {
	spec, err := j.spec()
	if err != nil {
		return RestoreReport{}, err
	}
	defer func() { _ = spec.Disconnect() }() // The report holds whether or not idle connections close.

	if _, err := j.Placement(); err != nil {
		return RestoreReport{}, err
	}
	if spec.Storage == nil {
		spec.Storage = storage.Memory()
	}
	r, err := spec.Start(store.New(spec.Storage, spec.Checkpoints, ""), "").DryRun(ctx)
	report := RestoreReport{From: r.From, Rewinds: r.Rewinds, Notes: r.Notes}
	for _, c := range r.Changes {
		report.States = append(report.States, RestoredState{c.Operator, c.State, Fate(c.Fate), c.Details})
	}
	return report, err
}
