package savepoint

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/internal/base/location"
	"github.com/weir/weir/internal/checkpoint/archive"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec/jsonform"
	"github.com/weir/weir/storage"
)

// An Editor makes a new savepoint out of an old one and some changes, which take
// effect in the order in which they are made. After an error, only Close may be called.
type Editor struct {
	base *Savepoint
	m    *snapshot.Metadata
	// drafts has one item for each of m.Operators, at the same index.
	drafts []*draft
	sorter *sorter // sorter holds the entries of the operators that have been opened.
	opened uint32  // opened counts those operators.
}

// A draft is what the editor knows of an operator beyond its metadata.
type draft struct {
	id      uint32 // id prefixes the operator's entries in the sorter. It is zero until they are there.
	dropped map[int]bool
	layout  *layout
}

// Edit returns an editor that starts with a copy of s. The editor must be closed.
func Edit(s *Savepoint) *Editor {
	e := &Editor{base: s, m: s.snap.Clone()}
	for i := range e.m.Operators {
		op := &e.m.Operators[i]
		op.Signature.States, op.Signature.Local = slices.Clone(op.Signature.States), slices.Clone(op.Signature.Local)
		op.Splits, op.Txns, op.Lists = slices.Clone(op.Splits), slices.Clone(op.Txns), slices.Clone(op.Lists)
		for j, lists := range op.Lists {
			op.Lists[j] = snapshot.Lists{}
			for name, items := range lists {
				op.Lists[j][name] = slices.Clone(items)
			}
		}
		e.drafts = append(e.drafts, &draft{dropped: map[int]bool{}})
	}
	return e
}

// New returns an editor that starts with an empty savepoint, to be filled through a
// [State]. The editor must be closed.
func New(job string) *Editor {
	return Edit(&Savepoint{snap: archive.Snapshot{Metadata: &snapshot.Metadata{Job: job}}})
}

// Close releases the editor's temporary files.
func (e *Editor) Close() error {
	if e.sorter == nil {
		return nil
	}
	defer func() { e.sorter = nil }()
	return e.sorter.close()
}

func (e *Editor) operator(name string) (*snapshot.Operator, *draft, error) {
	op, err := findOperator(e.m, name)
	if err != nil {
		return nil, nil, err
	}
	return op, e.drafts[e.index(name)], nil
}

func (e *Editor) index(operator string) int {
	return slices.IndexFunc(e.m.Operators, func(op snapshot.Operator) bool { return op.Signature.Name == operator })
}

// state returns the index of a keyed state that has not been dropped, or -1.
func (d *draft) state(op *snapshot.Operator, name string) int {
	for i, s := range op.Signature.States {
		if s.Name == name && !d.dropped[i] {
			return i
		}
	}
	return -1
}

// Drop removes a state. If state is empty, it removes the whole operator.
func (e *Editor) Drop(ctx context.Context, operator, state string) error {
	op, d, err := e.operator(operator)
	if err != nil {
		return err
	}
	if i := e.index(operator); state == "" {
		e.m.Operators, e.drafts = slices.Delete(e.m.Operators, i, i+1), slices.Delete(e.drafts, i, i+1)
		return nil
	}
	if i := snapshot.StateIndex(op.Signature.Local, state); i >= 0 {
		// A source or a sink has no other state than its splits or transactions.
		op.Signature.Local = slices.Delete(op.Signature.Local, i, i+1)
		op.Splits = nil
		op.Txns = nil
		op.Exhausted = false
		op.Previous = snapshot.CommitID{}
		op.Latest = snapshot.CommitID{}
		for _, lists := range op.Lists {
			delete(lists, state)
		}
		return nil
	}
	if d.state(op, state) < 0 || strings.Contains(state, "/") {
		return fmt.Errorf("operator %q has no state %q", operator, state)
	}
	for i, s := range op.Signature.States {
		d.dropped[i] = d.dropped[i] || s.Owner() == state
	}
	return e.open(ctx, op, d)
}

// Rename renames a state. If state is empty, it renames the operator.
func (e *Editor) Rename(operator, state, name string) error {
	op, d, err := e.operator(operator)
	if err != nil {
		return err
	}
	sig := &op.Signature
	d.layout = nil
	switch {
	case name == "" || !utf8.ValidString(name) || state != "" && strings.Contains(name, "/"):
		return fmt.Errorf("%q cannot be used as a name", name)
	case state == "" && e.index(name) >= 0:
		return fmt.Errorf("there is an operator %q already", name)
	case state == "":
		sig.Name = name
		return nil
	case d.state(op, state) < 0 && snapshot.StateIndex(sig.Local, state) < 0 || strings.Contains(state, "/"):
		return fmt.Errorf("operator %q has no state %q", operator, state)
	case d.state(op, name) >= 0 || snapshot.StateIndex(sig.Local, name) >= 0:
		return fmt.Errorf("operator %q has a state %q already", operator, name)
	}
	for _, states := range [][]snapshot.State{sig.States, sig.Local} {
		for i, s := range states {
			if s.Owner() == state {
				states[i].Name = name + strings.TrimPrefix(s.Name, state)
			}
		}
	}
	for _, lists := range op.Lists {
		if items, ok := lists[state]; ok {
			lists[name] = items
			delete(lists, state)
		}
	}
	return nil
}

// SetWatermark sets the watermark of an operator's keys or splits. The zero time
// means no watermark. Windows that fired before may fire again.
//
// If operator is empty, it sets the watermarks of all operators. A job that had finished
// or was drained can then run again.
func (e *Editor) SetWatermark(operator string, t time.Time) error {
	watermark := t.UnixMilli()
	if t.IsZero() {
		watermark = noTime
	}
	operators := e.m.Operators
	if operator == "" {
		e.m.Terminal, e.m.Drained = false, false
	} else if op, _, err := e.operator(operator); err != nil {
		return err
	} else if len(op.Keyed)+len(op.Splits) == 0 {
		return fmt.Errorf("operator %q keeps no watermark", operator)
	} else {
		operators = operators[e.index(operator):][:1]
	}
	for i := range operators {
		op := &operators[i]
		op.Exhausted = op.Exhausted && operator != ""
		for j := range op.Splits {
			op.Splits[j].Watermark = watermark
		}
		for j := range op.Keyed {
			_, end := hashesOf(op.Keyed[j])
			op.Keyed[j].Floors = []snapshot.Floor{{End: end, Watermark: watermark}}
		}
	}
	return nil
}

// SetPosition sets the position at which a source resumes a split. The position is
// JSON, in the form that a dump shows.
func (e *Editor) SetPosition(operator, split string, position []byte) error {
	op, _, err := e.operator(operator)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(op.Splits, func(s snapshot.Split) bool { return s.ID == split })
	if i < 0 || len(op.Signature.Local) != 1 {
		return fmt.Errorf("operator %q has no split %q", operator, split)
	}
	if op.Exhausted || e.m.Terminal {
		return errEnded
	}
	op.Splits[i].Position, err = jsonform.New(op.Signature.Local[0].Value).Stored(nil, position)
	if err != nil {
		return fmt.Errorf("position: %w", err)
	}
	op.Splits[i].Done = false
	return nil
}

// Save writes the new savepoint into a folder that does not exist yet.
func (e *Editor) Save(ctx context.Context, folder string, schemes ...storage.Scheme) error {
	if from := e.base.snap.Storage; from != nil && location.Inside(folder, from.Location(".")) {
		return fmt.Errorf("%s is inside %s, which an edit must not change", folder, from.Location("."))
	}
	return tools(schemes...).WriteSavepoint(ctx, folder, e.m.ID, func(w *archive.Writer) (*snapshot.Metadata, error) {
		m := e.m.Clone()
		m.Savepoint, m.Edited, m.Created = newName(), true, time.Now()
		m.Restored = snapshot.Source{}
		m.Keep = snapshot.ID{}
		for i := range m.Operators {
			if op := &m.Operators[i]; op.HasQueued() {
				return nil, fmt.Errorf("this checkpoint is unaligned, and holds records queued for operator %q; resume it and take a savepoint", op.Signature.Name)
			}
			m.Operators[i].ChannelState = nil
			m.Operators[i].Edges = nil
			if err := e.saveKeyed(ctx, w, &m.Operators[i], e.drafts[i]); err != nil {
				return nil, fmt.Errorf("operator %q: %w", m.Operators[i].Signature.Name, err)
			}
		}
		return m, nil
	})
}
