package savepoint

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weir/weir/internal/checkpoint/blob"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec/jsonform"
)

// A Filter narrows a dump. Its zero value lets everything through.
type Filter struct {
	Operator, State string
	// Key is in JSON, as a dump has it. A string needs no quotes.
	Key *string
}

// Dump writes the state as JSON Lines, in no particular order. docs/savepoints.md
// describes them. [Editor.Load] reads them back exactly.
func (s *Savepoint) Dump(ctx context.Context, w io.Writer, f Filter) error {
	out := bufio.NewWriterSize(w, 64<<10)
	err := s.lines(ctx, f, func(line []byte, _ int) error {
		_, err := out.Write(append(line, '\n'))
		return err
	})
	return errors.Join(err, out.Flush())
}

// Verify checks every byte against its checksum, and every key and value against
// its schema. It returns the number of lines that a dump would have.
func (s *Savepoint) Verify(ctx context.Context) (entries int64, err error) {
	if err := blob.Verify(ctx, s.snap.Storage, s.snap.Artifacts); err != nil {
		return 0, err
	}
	for _, op := range s.snap.Operators {
		for _, b := range op.ChannelState {
			if _, err := b.Read(ctx, s.snap.Storage, len(op.Edges)); err != nil {
				return 0, s.blame(ctx, &op, err)
			}
		}
	}
	err = s.lines(ctx, Filter{}, func([]byte, int) error { entries++; return nil })
	return entries, err
}

// A lineVisitor gets one line of a dump. line[:place] identifies the entry, and the rest is its value.
type lineVisitor func(line []byte, place int) error

func (s *Savepoint) lines(ctx context.Context, f Filter, visit lineVisitor) error {
	if f.Operator != "" {
		if _, err := s.operator(f.Operator); err != nil {
			return err
		}
	}
	// A filter that fits no operator is a mistake, not an empty result.
	var unfit error
	fits := false
	for i := range s.snap.Operators {
		op := &s.snap.Operators[i]
		sig := op.Signature
		if f.Operator != "" && sig.Name != f.Operator || f.State != "" && snapshot.StateIndex(slices.Concat(sig.States, sig.Local), f.State) < 0 {
			continue
		}
		var key []byte
		if f.Key != nil {
			var err error
			key, err = parseKey(sig, *f.Key)
			if err != nil {
				if unfit == nil || sig.Key != nil {
					unfit = err
				}
				continue
			}
		} else if err := localLines(op, f.State, visit); err != nil {
			return err
		}
		fits = true
		if err := s.keyedLines(ctx, op, f.State, key, visit); err != nil {
			return err
		}
	}
	if !fits && unfit == nil && f.State != "" {
		unfit = fmt.Errorf("there is no state %q", f.State)
	}
	if fits {
		return nil
	}
	return unfit
}

func (s *Savepoint) keyedLines(ctx context.Context, op *snapshot.Operator, state string, key []byte, visit lineVisitor) error {
	l := newLayout(op.Signature)
	var line []byte
	return s.scan(ctx, op, func(e entry) (err error) {
		st := &l.states[e.State]
		if state != "" && st.Name != state || key != nil && !bytes.Equal(e.Key.Key, key) {
			return nil
		}
		line, err = l.appendPlace(line[:0], e.Key)
		place := len(line)
		if err == nil {
			line, err = st.value.JSON(append(line, `,"value":`...), e.value)
		}
		if err != nil {
			return fmt.Errorf("operator %q: state %q: %w", op.Signature.Name, st.Name, err)
		}
		line = append(line, '}')
		return visit(line, place)
	})
}

// localLines visits the state that the metadata itself holds.
func localLines(op *snapshot.Operator, state string, visit lineVisitor) error {
	for _, s := range op.Signature.Local {
		if state != "" && s.Name != state {
			continue
		}
		form := jsonform.New(s.Value)
		for _, e := range localEntries(op, s.Name) {
			place := e.appendPlace(lineStart(op.Signature.Name, s.Name))
			line, err := form.JSON(append(place, `,"value":`...), e.value)
			if err != nil {
				return fmt.Errorf("operator %q: state %q: %w", op.Signature.Name, s.Name, err)
			}
			if err := visit(append(e.appendProgress(line), '}'), len(place)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e localEntry) appendPlace(line []byte) []byte {
	switch {
	case e.split != nil:
		return jsonform.AppendText(append(line, `,"split":`...), []byte(e.split.ID))
	case e.txn != nil:
		return jsonform.AppendText(append(line, `,"txn":`...), []byte(txnName(*e.txn)))
	default:
		return appendNumber(appendNumber(line, "subtask", int64(e.subtask)), "index", int64(e.index))
	}
}

// appendProgress appends what a split has beside its position.
func (e localEntry) appendProgress(line []byte) []byte {
	if e.split == nil {
		return line
	}
	if e.split.Watermark != noTime {
		line = appendNumber(line, "watermark", e.split.Watermark)
	}
	return fmt.Appendf(line, `,"done":%v`, e.split.Done)
}
