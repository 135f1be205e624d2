package restore

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
)

// A Fate is what a restore does with one state.
type Fate string

// The fates.
const (
	Kept     Fate = "kept"
	Migrated Fate = "migrated"
	Dropped  Fate = "dropped"
	Empty    Fate = "empty"
	Refused  Fate = "refused"
)

// A Change is the fate of one state.
type Change struct {
	Operator, State string
	Fate            Fate
	Details         []string
	// Loses says that stored data does not come through.
	Loses bool
}

// Job is what a job declares about its state.
type Job struct {
	Operators []snapshot.Signature
	Pinned    map[string]string
	Artifacts []graph.Artifact
	// Input returns the codec of the records on an edge into an operator, or why the edge cannot
	// take the records that are stored for it.
	Input func(operator string, stored snapshot.Edge, keyed bool) (*codec.Plan, error)
}

// A plan leads from a snapshot's operators to a job's.
type plan struct {
	operators []operatorPlan
	changes   []Change
	allowDrop bool
	refusals  []error
	// used has, for each operator, the indexes of its migrations that apply.
	used map[string][]int
}

type operatorPlan struct {
	from snapshot.Operator
	// to has the job's name for the operator. Its states are those of from that
	// stay, as the job declares them.
	to  snapshot.Signature
	key codec.Upgrade
	// keyed and local have an element for each stored state.
	keyed, local []statePlan
	// queued has an element for each edge.
	queued []codec.Upgrade
}

type statePlan struct {
	// target is the state's index in the new signature, or -1 if it is dropped.
	target       int
	entry, value codec.Upgrade
}

// newPlan returns all the reasons why the job cannot take over m, if there are any.
func newPlan(m *snapshot.Metadata, job Job, allowDrop bool) (*plan, error) {
	p := &plan{allowDrop: allowDrop, used: map[string][]int{}}
	if slices.ContainsFunc(m.Operators, holdsState) {
		for _, name := range slices.Sorted(maps.Keys(m.Pinned)) {
			if now, ok := job.Pinned[name]; ok && now != m.Pinned[name] {
				p.refuse("%s is %q, but the state was built with %q", name, now, m.Pinned[name])
			}
		}
	}
	if len(p.refusals) > 0 {
		return nil, errors.Join(p.refusals...) // The refusals that follow from these would only hide them.
	}

	// successors maps the name of each stored operator to the operator that takes over its state.
	successors := map[string]snapshot.Signature{}
	for _, sig := range job.Operators {
		for _, name := range slices.Concat([]string{sig.Name}, sig.Formerly) {
			if m.Operator(name).Signature.Name == name {
				successors[name] = sig
				break
			}
		}
	}
	for _, op := range m.Operators {
		var queued []codec.Upgrade
		op.Edges, queued = p.planEdges(op, successors, job)
		if op.Latest == (snapshot.CommitID{}) {
			// The first release did not store this, and the names in it may be about to change.
			op.NoteLatest(m.Job)
		}
		if sig, ok := successors[op.Signature.Name]; ok {
			p.planOperator(op, sig, queued)
		} else if holdsState(op) {
			p.drop(op.Signature.Name, "", fmt.Sprintf("operator %q has state, but is no longer in the job", op.Signature.Name))
			if len(op.Txns) > 0 {
				p.changes[len(p.changes)-1].Details = []string{"its last transactions may not have been committed"}
			}
		}
	}
	p.checkOrigins(m, successors, job)
	for _, sig := range job.Operators {
		for _, s := range slices.Concat(sig.States, sig.Local) {
			if s.Owner() == s.Name && !p.settled(sig.Name, s.Name) {
				p.changes = append(p.changes, Change{Operator: sig.Name, State: s.Name, Fate: Empty})
			}
		}
	}
	return p, errors.Join(p.refusals...)
}

// checkOrigins refuses the operators that start empty, and so have missed output which they need.
func (p *plan) checkOrigins(m *snapshot.Metadata, successors map[string]snapshot.Signature, job Job) {
	// hasState has all the job's operators that take over a stored one.
	hasState := map[string]bool{}
	for stored, sig := range successors {
		hasState[sig.Name] = holdsKeyedState(*m.Operator(stored))
	}
	for _, sig := range job.Operators {
		_, restored := hasState[sig.Name]
		restored = restored && !slices.ContainsFunc(p.changes, func(c Change) bool { return c.Operator == sig.Name && c.Fate == Dropped })
		if i := slices.IndexFunc(sig.Origins, func(name string) bool { return hasState[name] }); i >= 0 && !restored {
			p.refuse("operator %q would start empty, and miss what %q has emitted so far; declare its former name, or read the input again "+
				"with a new checkpoint folder", sig.Name, sig.Origins[i])
		}
	}
}

// settled reports whether the plan already says what becomes of a state that the job declares.
func (p *plan) settled(operator, state string) bool {
	return slices.ContainsFunc(p.changes, func(c Change) bool {
		return c.Operator == operator && (c.State == state || c.State == "") && c.Fate != Dropped
	})
}

// unused describes the migrations that have nothing to convert.
func (p *plan) unused(job Job) (notes []string) {
	for _, sig := range job.Operators {
		if p.settled(sig.Name, "") {
			continue // The operator is refused as a whole, so its states have not been looked at.
		}
		for i, m := range sig.Migrations {
			if !slices.Contains(p.used[sig.Name], i) {
				notes = append(notes, fmt.Sprintf("operator %q: %s", sig.Name, codec.Unused(m)))
			}
		}
	}
	return notes
}

func holdsKeyedState(op snapshot.Operator) bool {
	return slices.ContainsFunc(op.Keyed, func(k snapshot.Keyed) bool { return !k.IsEmpty() })
}

func holdsState(op snapshot.Operator) bool {
	return len(op.Splits) > 0 || len(op.Txns) > 0 || holdsKeyedState(op) ||
		slices.ContainsFunc(op.Lists, func(lists snapshot.Lists) bool {
			return slices.ContainsFunc(slices.Collect(maps.Values(lists)), func(items [][]byte) bool { return len(items) > 0 })
		})
}

func (p *plan) refuse(format string, args ...any) {
	p.refusals = append(p.refusals, fmt.Errorf(format, args...))
}

func (p *plan) drop(operator, state, why string) {
	if !p.allowDrop {
		p.refuse("%s; declare its former name, or drop it with --allow-non-restored-state", why)
	}
	p.changes = append(p.changes, Change{Operator: operator, State: state, Fate: Dropped, Loses: true})
}

// upgrade finds the conversion from one stored type, or says what the user can do.
func (p *plan) upgrade(sig snapshot.Signature, find snapshot.Upgrader, stored codec.Schema) (codec.Upgrade, error) {
	u, err := find(stored, sig.Migrations)
	p.used[sig.Name] = append(p.used[sig.Name], u.Used...)
	if err != nil {
		return u, fmt.Errorf("%w; give the operator a migration", err)
	}
	if len(u.Renames) > 0 && !p.allowDrop {
		return u, fmt.Errorf("%s; to keep the data, give the operator a Migrate for that struct, or drop it with --allow-non-restored-state",
			strings.Join(u.Renames, "; "))
	}
	return u, nil
}

// keepsLastCommit reports whether from names a last commit that the job's sink can know of.
// One with other transactions is another sink under the same name.
func (p *plan) keepsLastCommit(from snapshot.Operator, sig snapshot.Signature) bool {
	if from.Latest == (snapshot.CommitID{}) || len(from.Signature.Local) == 0 || len(sig.Local) == 0 {
		return false
	}
	_, err := p.upgrade(sig, sig.Local[0].UpgradeValue, from.Signature.Local[0].Value)
	return err == nil
}

func (p *plan) planOperator(from snapshot.Operator, sig snapshot.Signature, queued []codec.Upgrade) {
	old := from.Signature
	op := operatorPlan{from: from, to: sig, queued: queued}
	op.to.States, op.to.Local = nil, nil
	same := sig.Kind == old.Kind && (sig.Key == nil) == (old.Key == nil)
	if !holdsState(from) {
		// Whatever has changed, only watermarks, counts, queued records and a sink's last commit are left to keep.
		op.from = snapshot.Operator{Counts: from.Counts, Exhausted: from.Exhausted, ChannelState: from.ChannelState, Edges: from.Edges}
		if same && p.keepsLastCommit(from, sig) {
			op.from.Previous = from.Previous
			op.from.Latest = from.Latest
			op.to.Local = sig.Local
		}
		for _, part := range from.Keyed {
			// The files stay although they are empty, since a task that outlives a regional failover
			// may name them in its next checkpoint.
			if len(part.Chain) == 0 {
				part = part.Flat(part.Entries)
			}
			if sig.Key != nil {
				op.from.Keyed = append(op.from.Keyed, part)
			}
		}
		p.operators = append(p.operators, op)
		return
	}
	var err error
	switch {
	case !same:
		err = fmt.Errorf("it is a %s, but its state is that of a %s", sig.Kind, old.Kind)
	case sig.Settings != old.Settings:
		err = fmt.Errorf("it has %s, but holds state that was built with %s", sig.Settings, old.Settings)
	case sig.Key != nil:
		op.key, err = p.upgrade(sig, sig.UpgradeKey, *old.Key)
		if err != nil {
			err = fmt.Errorf("key: %w", err)
		} else if op.key.Convert != nil && from.HasQueued() {
			err = errors.New("its key has changed, but the checkpoint holds queued records for it; " + alignedAdvice)
		}
	}
	if err != nil {
		p.refuse("operator %q: %w", sig.Name, err)
		p.changes = append(p.changes, Change{Operator: sig.Name, Fate: Refused})
		return
	}
	op.keyed = p.planStates(&op, old.States, sig.States, &op.to.States, op.key)
	op.local = p.planStates(&op, old.Local, sig.Local, &op.to.Local, codec.Upgrade{})
	p.operators = append(p.operators, op)
}

// planStates matches the stored states with the declared ones, and appends to kept those that stay.
func (p *plan) planStates(op *operatorPlan, stored, declared []snapshot.State, kept *[]snapshot.State, key codec.Upgrade) []statePlan {
	sig, plans := op.to, make([]statePlan, len(stored))
	for i, old := range stored {
		name := old.Name
		if renamed, ok := sig.FormerStates[old.Owner()]; ok && snapshot.StateIndex(stored, renamed) < 0 && snapshot.StateIndex(declared, old.Owner()) < 0 {
			name = renamed + strings.TrimPrefix(old.Name, old.Owner())
		}
		own, j := old.Owner() == old.Name, snapshot.StateIndex(declared, name)
		plans[i].target = -1
		if j < 0 || snapshot.StateIndex(*kept, name) >= 0 {
			// A time to live may be switched off, and chunks stand or fall with their list.
			if own {
				p.drop(sig.Name, old.Name, fmt.Sprintf("operator %q: state %q is no longer declared", sig.Name, old.Name))
			}
			continue
		}
		plan, err := p.planState(sig, declared[j], old)
		if err != nil {
			if own {
				p.refuse("operator %q: state %q: %w", sig.Name, name, err)
				p.changes = append(p.changes, Change{Operator: sig.Name, State: name, Fate: Refused})
			}
			continue
		}
		if owner := snapshot.StateIndex(stored, old.Owner()); !own && owner >= 0 && owner < i {
			plan.entry = plans[owner].entry // A deadline has the suffix of its map's entry.
		}
		plan.target = len(*kept)
		*kept = append(*kept, declared[j])
		plans[i] = plan
		if own {
			p.changes = append(p.changes, describe(op, old.Name, name, key, plan))
		}
	}
	return plans
}

func (p *plan) planState(sig snapshot.Signature, now, old snapshot.State) (s statePlan, err error) {
	if now.Kind != old.Kind || (now.Entry == nil) != (old.Entry == nil) {
		return s, fmt.Errorf("it is declared as %s, but stored as %s", now.Kind, old.Kind)
	}
	s.value, err = p.upgrade(sig, now.UpgradeValue, old.Value)
	if now.Entry != nil {
		var refusal error
		s.entry, refusal = p.upgrade(sig, now.UpgradeEntry, *old.Entry)
		if refusal != nil {
			err = fmt.Errorf("map key: %w", refusal)
		}
	}
	return s, err
}

func describe(op *operatorPlan, oldName, name string, key codec.Upgrade, s statePlan) Change {
	c := Change{Operator: op.to.Name, State: name, Fate: Kept}
	if was := op.from.Signature.Name; was != op.to.Name {
		c.Details = append(c.Details, fmt.Sprintf("the operator was named %q", was))
	}
	if oldName != name {
		c.Details = append(c.Details, fmt.Sprintf("it was named %q", oldName))
	}
	for i, u := range []codec.Upgrade{key, s.entry, s.value} {
		for _, change := range u.Changes {
			c.Fate = Migrated
			c.Loses = c.Loses || u.Loses
			c.Details = append(c.Details, [...]string{"key ", "map key ", ""}[i]+change)
		}
	}
	return c
}
