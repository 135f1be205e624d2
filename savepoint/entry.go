package savepoint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/codec/wire"
)

// An entry is one piece of keyed state. It is as stored, except that a list has
// one entry for each item, with the list's number and the item's index as suffix.
type entry struct {
	snapshot.Key
	value []byte
}

// scan calls visit for each of an operator's entries, whose bytes are valid
// during that call.
func (s *Savepoint) scan(ctx context.Context, op *snapshot.Operator, visit func(entry) error) error {
	states := op.Signature.States
	for _, part := range op.Keyed {
		var stopped error // stopped is an error of visit, which must not be blamed on the file.
		err := tools().Scan(ctx, s.snap.Storage, part, func(raw, value []byte) error {
			k, err := snapshot.ParseKey(raw, states)
			if err != nil {
				return err
			}
			s.read++
			if s.Progress != nil && s.read%(1<<14) == 0 {
				s.Progress(s.read)
			}
			return expand(entry{k, value}, states, func(e entry) error {
				stopped = visit(e)
				return stopped
			})
		})
		if stopped != nil {
			return stopped
		} else if err != nil {
			return s.blame(ctx, op, err)
		}
	}
	return nil
}

// A localEntry is one piece of the state that the metadata itself holds.
type localEntry struct {
	value []byte
	// split and txn are nil for an item of a subtask's list.
	split          *snapshot.Split
	txn            *snapshot.Txn
	subtask, index int
}

// localEntries is [Savepoint.scan] for a state that is not keyed.
func localEntries(op *snapshot.Operator, state string) (entries []localEntry) {
	for i, split := range op.Splits {
		entries = append(entries, localEntry{value: split.Position, split: &op.Splits[i]})
	}
	for i, txn := range op.Txns {
		entries = append(entries, localEntry{value: txn.Value, txn: &op.Txns[i]})
	}
	for subtask, lists := range op.Lists {
		for index, item := range lists[state] {
			entries = append(entries, localEntry{value: item, subtask: subtask, index: index})
		}
	}
	return entries
}

// ErrSwept says that a checkpoint was removed by its job, in favour of a newer one, after it had been opened.
var ErrSwept = errors.New("its job has replaced it with a newer one; try again, or take a savepoint")

// blame explains an error in the files of an operator. A job removes a checkpoint's metadata before its files.
func (s *Savepoint) blame(ctx context.Context, op *snapshot.Operator, err error) error {
	if errors.Is(err, snapshot.ErrMissing) && s.snap.Savepoint == "" {
		names, listErr := s.snap.Storage.List(ctx, snapshot.MetadataFolder)
		if listErr == nil && !slices.Contains(names, snapshot.MetadataPath(s.snap.ID)) {
			return fmt.Errorf("checkpoint %v is gone: %w", s.snap.ID, ErrSwept)
		}
	}
	return fmt.Errorf("operator %q: %w", op.Signature.Name, err)
}

var errBadList = fmt.Errorf("%w: a list is malformed", snapshot.ErrDamaged)

// expand takes the head or a chunk of a list apart, and passes other entries on as they are.
func expand(e entry, states []snapshot.State, visit func(entry) error) error {
	in := wire.NewReader(e.value)
	var end int64 // end is the index after the last item.
	switch states[e.State].Kind {
	case snapshot.ListState:
		err := errors.Join(in.Array(3), in.Skip())
		next, _, err2 := in.Integer()
		end = int64(next)
		if err != nil || err2 != nil || len(e.Suffix) != 8 {
			return errBadList
		}
	case snapshot.ListChunks:
		e.State = snapshot.StateIndex(states, states[e.State].Owner())
		if e.State < 0 || len(e.Suffix) != 16 {
			return errBadList
		}
		end = (snapshot.ParseInt(e.Suffix[8:]) + 1) * snapshot.ChunkSize
	default:
		return visit(e)
	}
	if in.Nil() {
		return nil
	}
	n, err := in.ArrayLen()
	if err != nil {
		return errBadList
	}
	list := slices.Clone(e.Suffix[:8])
	for index := end - int64(n); index < end; index++ {
		e.value, err = in.Raw()
		if err != nil {
			return errBadList
		}
		e.Suffix = snapshot.AppendInt(list, index)
		if err := visit(e); err != nil {
			return err
		}
	}
	return nil
}

// valueSchema returns the schema of a state's values. For a list, that is the schema of one item.
func valueSchema(s snapshot.State) codec.Schema {
	if f := s.Value.Fields; s.Kind == snapshot.ListState && len(f) == 3 && f[2].Type.Elem != nil {
		return *f[2].Type.Elem
	}
	return s.Value
}

// A packer is the inverse of [expand], for entries that come in order.
type packer struct {
	states []snapshot.State
	put    func(snapshot.Key, []byte) error

	head        snapshot.Key // head is the key of the open list. No list is open while first equals next.
	first, next int64
	items       []byte
	count       int
}

func (p *packer) add(e entry) error {
	isList := p.states[e.State].Kind == snapshot.ListState
	if p.next > p.first && (e.State != p.head.State || !slices.Equal(e.Key.Key, p.head.Key) || !slices.Equal(e.Suffix[:8], p.head.Suffix)) {
		if err := p.flush(); err != nil {
			return err
		}
	}
	if !isList {
		return p.put(e.Key, e.value)
	}
	index := snapshot.ParseInt(e.Suffix[8:])
	if p.next == p.first {
		p.head = snapshot.Key{State: e.State, Key: slices.Clone(e.Key.Key), Suffix: slices.Clone(e.Suffix[:8])}
		p.first = index
		p.next = index
	} else if index != p.next {
		return fmt.Errorf("a list of state %q has items %d and %d, but none between", p.states[e.State].Name, p.next-1, index)
	}
	p.items = append(p.items, e.value...)
	p.count++
	p.next++
	if p.next%snapshot.ChunkSize != 0 {
		return nil
	}
	chunk := p.head
	chunk.Suffix = snapshot.AppendInt(slices.Clip(chunk.Suffix), index/snapshot.ChunkSize)
	chunk.State = snapshot.StateIndex(p.states, p.states[e.State].Name+"/chunks")
	if chunk.State < 0 {
		return errBadList
	}
	return p.put(chunk, p.takeItems(nil))
}

func (p *packer) takeItems(dst []byte) []byte {
	dst = append(wire.AppendArrayLen(dst, p.count), p.items...)
	p.items, p.count = p.items[:0], 0
	return dst
}

// flush ends the open list, if there is one.
func (p *packer) flush() error {
	if p.next == p.first {
		return nil
	}
	head := p.takeItems(wire.AppendInt(wire.AppendInt(wire.AppendArrayLen(nil, 3), p.first), p.next))
	p.first = p.next
	return p.put(p.head, head)
}
