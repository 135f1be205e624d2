package chaos

import (
	"bytes"
	"fmt"

	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// checkFloors returns an error if the checkpoint that follows a restore has moved any key's
// watermark back. Output would show that only after a second restore, and only for a moment.
func (f *folder) checkFloors(name string, content []byte) error {
	id, _ := snapshot.WrittenFor(name) // It is the name of metadata.
	f.mu.Lock()
	defer f.mu.Unlock()
	restored := f.restored
	begins := restored == nil || id.Epoch > restored.ID.Epoch
	if !begins && (id.Epoch < restored.ID.Epoch || f.floorsChecked) {
		return nil
	}
	m, err := snapshot.ReadMetadata(bytes.NewReader(content))
	if err != nil {
		return err
	}
	f.floorsChecked = !begins
	if begins {
		f.restored = m
		return nil
	}
	for _, op := range m.Operators {
		before := floorsOf(*restored.Operator(op.Signature.Name))
		if err := compareFloors(before, floorsOf(op)); err != nil {
			return fmt.Errorf("in %q, from checkpoint %v to %v, %w", op.Signature.Name, restored.ID, id, err)
		}
	}
	return nil
}

// floorsOf returns those of all subtasks, in the order of their hashes.
func floorsOf(op snapshot.Operator) (floors []snapshot.Floor) {
	for _, part := range op.Keyed {
		floors = append(floors, part.Floors...)
	}
	return floors
}

func compareFloors(before, after []snapshot.Floor) error {
	for len(before) > 0 && len(after) > 0 {
		was, is := before[0], after[0]
		if is.Watermark < was.Watermark {
			return fmt.Errorf("the watermark of some keys goes back from %d to %d", was.Watermark, is.Watermark)
		}
		if was.End <= is.End {
			before = before[1:]
		}
		if is.End <= was.End {
			after = after[1:]
		}
	}
	return nil
}
