package savepoint

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/checkpoint/archive"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/keygroup"
)

// The sorter orders entries by operator, the upper half of the key's hash, key, state,
// time and suffix. That keeps together the entries of each subtask, each key and each list.

func hashPrefix(d *draft, hash uint64) []byte {
	// For the end of the last part the sum overflows into the operator's id, which is the right bound.
	return binary.BigEndian.AppendUint64(nil, uint64(d.id)<<32+hash)
}

func keyPrefix(d *draft, key []byte) []byte {
	return append(hashPrefix(d, keygroup.Hash(key)>>32), key...)
}

func hashesOf(part snapshot.Keyed) (lo, hi uint64) {
	return keygroup.Range{Start: part.Start, End: part.End}.Hashes(part.Groups)
}

func (e *Editor) put(d *draft, en entry) error {
	key := binary.BigEndian.AppendUint16(keyPrefix(d, en.Key.Key), uint16(en.State))
	return e.sorter.set(append(append(key, en.Time...), en.Suffix...), en.value)
}

// open brings an operator's entries into the sorter, where they can be changed.
func (e *Editor) open(ctx context.Context, op *snapshot.Operator, d *draft) (err error) {
	if d.id != 0 {
		return nil
	}
	if e.sorter == nil {
		e.sorter, err = newSorter()
		if err != nil {
			return err
		}
	}
	e.opened++
	d.id = e.opened
	if err := e.base.scan(ctx, op, func(en entry) error { return e.put(d, en) }); err != nil {
		return err
	}
	if len(op.Keyed) == 0 {
		op.Keyed = []snapshot.Keyed{{Groups: 1, End: 1}}
	}
	return nil
}

// DeleteKey removes all that a key has in an operator, timers too, and reports
// whether that was anything. The key is given as in [Filter].
func (e *Editor) DeleteKey(ctx context.Context, operator, key string) (bool, error) {
	op, d, err := e.operator(operator)
	if err != nil {
		return false, err
	}
	stored, err := parseKey(op.Signature, key)
	if err != nil {
		return false, err
	}
	if err := e.open(ctx, op, d); err != nil {
		return false, err
	}
	prefix := keyPrefix(d, stored)
	return e.deleteRange(ctx, prefix, binary.BigEndian.AppendUint16(slices.Clone(prefix), snapshot.MaxStates))
}

func (e *Editor) deleteRange(ctx context.Context, lo, hi []byte) (found bool, err error) {
	for {
		var page [][]byte
		err := e.sorter.Scan(lo, hi, func(key, _ []byte) bool {
			page = append(page, slices.Clone(key))
			return len(page) < 1024
		})
		err = cmp.Or(err, ctx.Err())
		if err != nil || len(page) == 0 {
			return found, err
		}
		for _, key := range page {
			if err := e.sorter.delete(key); err != nil {
				return true, err
			}
		}
		found, lo = true, page[len(page)-1]
	}
}

// saveKeyed writes an operator's keyed state, and makes op describe that.
func (e *Editor) saveKeyed(ctx context.Context, w *archive.Writer, op *snapshot.Operator, d *draft) error {
	before := op.Signature.States
	numbers := make([]int, len(before))
	op.Signature.States = nil
	for i, s := range before {
		numbers[i] = -1
		if !d.dropped[i] {
			numbers[i], op.Signature.States = len(op.Signature.States), append(op.Signature.States, s)
		}
	}
	for i, part := range op.Keyed {
		entries, err := w.Entries(ctx, func(put func(key, value []byte) error) error {
			if d.id == 0 {
				return tools().Scan(ctx, e.base.snap.Storage, part, put)
			}
			p := packer{states: op.Signature.States, put: func(k snapshot.Key, value []byte) error {
				return put(k.Append(nil, keygroup.Of(keygroup.Hash(k.Key), part.Groups)), value)
			}}
			lo, hi := hashesOf(part)
			err := e.sorter.each(ctx, hashPrefix(d, lo), hashPrefix(d, hi), func(raw, value []byte) error {
				k, err := sortedKey(raw, before)
				k.State = numbers[k.State]
				if err != nil || k.State < 0 {
					return err
				}
				return p.add(entry{k, value})
			})
			return cmp.Or(err, p.flush())
		})
		if err != nil {
			return err
		}
		op.Keyed[i] = part.Flat(entries)
	}
	return nil
}

// sortedKey parses a key in the form that put gives to the sorter.
func sortedKey(raw []byte, states []snapshot.State) (k snapshot.Key, err error) {
	rest, err := codec.Skip(raw[8:])
	if err != nil {
		return k, fmt.Errorf("temporary files: %w", err)
	}
	k = snapshot.Key{Key: raw[8 : len(raw)-len(rest)], State: int(binary.BigEndian.Uint16(rest)), Suffix: rest[2:]}
	if states[k.State].Kind.IsTimer() {
		k.Time = k.Suffix[:8]
		k.Suffix = k.Suffix[8:]
	}
	return k, nil
}
