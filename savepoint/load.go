package savepoint

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec/jsonform"
)

// maxLine bounds a line that [Editor.Load] reads.
const maxLine = 256 << 20

// Load adds the entries of a dump, replacing those that exist, and returns their number.
// Their operators and states must exist. A line may be up to 256 MiB long.
func (e *Editor) Load(ctx context.Context, r io.Reader) (entries int64, err error) {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLine)
	number := 1
	for ; lines.Scan(); number++ {
		text := bytes.TrimSpace(lines.Bytes())
		if len(text) == 0 {
			continue
		}
		ln, err := jsonform.Decode[line](text)
		err = cmp.Or(ctx.Err(), err)
		if err == nil {
			err = e.load(ctx, ln)
		}
		if err != nil {
			return entries, fmt.Errorf("line %d: %w", number, err)
		}
		entries++
	}
	if err := lines.Err(); err != nil {
		return entries, fmt.Errorf("line %d: %w", number, err)
	}
	return entries, nil
}

func (e *Editor) load(ctx context.Context, ln line) error {
	op, d, err := e.operator(ln.Operator)
	if err != nil {
		return err
	}
	if i := snapshot.StateIndex(op.Signature.Local, ln.State); i >= 0 {
		return loadLocal(op, op.Signature.Local[i], ln)
	}
	state := d.state(op, ln.State)
	if state < 0 || op.Signature.Key == nil {
		return fmt.Errorf("operator %q has no state %q", ln.Operator, ln.State)
	}
	if d.layout == nil {
		d.layout = newLayout(op.Signature)
	}
	en, err := d.layout.parse(ln, state)
	if err == nil {
		err = e.open(ctx, op, d)
	}
	if err != nil {
		return err
	}
	return e.put(d, en)
}

func loadLocal(op *snapshot.Operator, s snapshot.State, ln line) error {
	isSplit := s.Kind == snapshot.PositionState
	isTxn := s.Kind == snapshot.TxnState
	isList := !isSplit && !isTxn
	if err := errors.Join(
		expectField("value", ln.Value != nil, true, true),
		expectField("split", ln.Split != nil, isSplit, isSplit),
		expectField("watermark or done", ln.Watermark != nil || ln.Done, isSplit, false),
		expectField("txn", ln.Txn != "", isTxn, isTxn),
		expectField("subtask", ln.Subtask != nil, isList, isList),
		expectField("index", ln.Index != nil, isList, isList),
		expectField("key, pane, time or entry", ln.Key != nil || ln.Pane != nil || ln.Time != nil || ln.Entry != nil, false, false),
	); err != nil {
		return err
	}
	value, err := jsonform.New(s.Value).Stored(nil, ln.Value)
	if err != nil {
		return err
	}
	switch {
	case isSplit:
		i := slices.IndexFunc(op.Splits, func(s snapshot.Split) bool { return s.ID == *ln.Split })
		if i < 0 {
			return fmt.Errorf("operator %q has no split %q", ln.Operator, *ln.Split)
		} else if op.Exhausted && !ln.Done {
			return errEnded
		}
		op.Splits[i].Position = value
		op.Splits[i].Watermark = *cmp.Or(ln.Watermark, new(int64(noTime)))
		op.Splits[i].Done = ln.Done
	case isTxn:
		i := slices.IndexFunc(op.Txns, func(t snapshot.Txn) bool { return txnName(t) == ln.Txn })
		if i < 0 {
			return fmt.Errorf("operator %q has no transaction %q", ln.Operator, ln.Txn)
		}
		op.Txns[i].Value = value
	case *ln.Subtask < 0 || *ln.Subtask >= len(op.Lists):
		return fmt.Errorf("operator %q has subtasks 0 to %d", ln.Operator, len(op.Lists)-1)
	default:
		lists := op.Lists[*ln.Subtask]
		switch n := int64(len(lists[s.Name])); {
		case *ln.Index < 0 || *ln.Index > n:
			return fmt.Errorf("the list has %d items, so the index cannot be %d", n, *ln.Index)
		case *ln.Index == n:
			lists[s.Name] = append(lists[s.Name], value)
		default:
			lists[s.Name][*ln.Index] = value
		}
	}
	return nil
}

var errEnded = errors.New("the source has ended, and time with it; reset all watermarks first")
