package cdc

import (
	"errors"
	"fmt"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/postgres/internal/copytext"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/table"
)

// rows is the operator that turns the events of one table into its changes. It remembers what the
// server leaves out: the keys that a TRUNCATE deletes, and the values that an update has not changed.
type rows[K comparable, V any] struct {
	parser *copytext.Parser[V]
	key    func(V) K
	// kept has an entry for each row, with its toastable values that are not in the key.
	kept   weir.OrderedMap[K, string]
	staged weir.OrderedMap[int64, []byte]

	// These belong to the current event.
	out     *weir.Context[bool, table.Change[K, V]]
	columns string

	// These only spare allocations.
	before, after tuple
	row           V
	buffer        []byte
}

func newRows[K comparable, V any](s *weir.Setup[bool, table.Change[K, V]], parser *copytext.Parser[V], key func(V) K) *rows[K, V] {
	r := &rows[K, V]{
		parser: parser,
		key:    key,
		kept:   weir.NewOrderedMap[K, string](s, "kept"),
		staged: weir.NewOrderedMap[int64, []byte](s, "staged"),
	}
	if parser != nil {
		r.before = make(tuple, len(parser.Columns))
		r.after = make(tuple, len(parser.Columns))
	}
	return r
}

var (
	errKeyOutside = errors.New("the key function uses a column that is not in the primary key, and a delete comes without those; " +
		"key the table by its primary key, and give it another key with table.Rekey")
	errKeyShared  = errors.New("two rows have the same key; the key function must use every column of the primary key")
	errUnknownRow = errors.New("a row has changed that the job does not have, as happens once the key function is changed; " + reloadAdvice)
)

// Process implements [weir.Processor].
func (r *rows[K, V]) Process(out *weir.Context[bool, table.Change[K, V]], e event) error {
	switch e.Action {
	case discard:
		r.staged.Clear()
		return nil
	case stage:
		r.staged.Set(e.Chunk, e.Changes)
		return nil
	case release:
		e.Changes = r.staged.Get(e.Chunk)
		r.staged.Delete(e.Chunk)
	}
	r.out = out
	r.columns = e.Columns
	for data := e.Changes; len(data) > 0; {
		var err error
		data, err = r.apply(data[0], data[1:])
		if err != nil {
			return restart.Permanent(err) // The same change would come again.
		}
	}
	return nil
}

// apply carries out an operation, and returns what follows its tuples.
func (r *rows[K, V]) apply(op byte, data []byte) (rest []byte, err error) {
	switch op {
	case opInsert:
		return r.after.decode(data), r.insert()
	case opUpdate:
		return r.after.decode(data), r.update(r.after)
	case opMove:
		return r.after.decode(r.before.decode(data)), r.update(r.before)
	case opDelete:
		rest = r.before.decode(data)
		key, _, err := r.find(r.before)
		if err == nil {
			r.delete(key)
		}
		return rest, err
	}
	for key := range r.kept.All() {
		r.delete(key)
	}
	return data, nil
}

func (r *rows[K, V]) insert() error {
	key, err := r.keyOf(r.after)
	if err != nil {
		return err
	}
	if _, taken := r.kept.Lookup(key); taken {
		return fmt.Errorf("key %v: %w", key, errKeyShared)
	}
	r.kept.Set(key, string(r.toKeep()))
	return r.emit(key)
}

func (r *rows[K, V]) update(oldKey tuple) error {
	key, kept, err := r.find(oldKey)
	if err != nil {
		return err
	}
	r.complete(oldKey, kept)
	for i := range r.after {
		if traits(r.columns[i])&inKey != 0 && string(oldKey[i].text) != string(r.after[i].text) {
			r.delete(key)
			return r.insert()
		}
	}
	if keep := r.toKeep(); string(keep) != kept {
		r.kept.Set(key, string(keep))
	}
	return r.emit(key)
}

func (r *rows[K, V]) delete(key K) {
	r.kept.Delete(key)
	r.out.Emit(table.Change[K, V]{Key: key, Deleted: true})
}

// find returns the key of a row that exists, and what is kept of it.
func (r *rows[K, V]) find(t tuple) (key K, kept string, err error) {
	key, err = r.keyOf(t)
	if err != nil {
		return key, "", err
	}
	kept, ok := r.kept.Lookup(key)
	if !ok {
		return key, "", fmt.Errorf("key %v: %w", key, errUnknownRow)
	}
	return key, kept, nil
}

// keyOf starts a new row with only the columns of the primary key, and returns its key.
func (r *rows[K, V]) keyOf(t tuple) (key K, err error) {
	r.row = *new(V)
	if err := r.parse(t, inKey); err != nil {
		return key, err
	}
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%w (it panics without them: %v)", errKeyOutside, p)
		}
	}()
	return r.key(r.row), nil
}

// emit adds the other columns to the row that keyOf has started.
func (r *rows[K, V]) emit(key K) error {
	if err := r.parse(r.after, 0); err != nil {
		return fmt.Errorf("key %v: %w", key, err)
	}
	if r.key(r.row) != key {
		return errKeyOutside
	}
	r.out.Emit(table.Change[K, V]{Key: key, Row: r.row})
	return nil
}

// parse sets the fields of the columns that are in the key, or with zero of those that are not.
func (r *rows[K, V]) parse(t tuple, which traits) error {
	for i, v := range t {
		column := traits(r.columns[i])
		if column&inKey != which {
			continue
		}
		if v.unchanged {
			return fmt.Errorf("the server has left out column %q; update it to its latest minor version, then %s", r.parser.Columns[i], reloadAdvice)
		}
		if err := r.parser.Parse(&r.row, i, v.text, column.kind()); err != nil {
			return fmt.Errorf("%w; change the field, or correct the row and %s", err, reloadAdvice)
		}
	}
	return nil
}

// toKeep returns what must be remembered of the new row. It is valid until the next call.
func (r *rows[K, V]) toKeep() []byte {
	r.buffer = r.buffer[:0]
	for i, v := range r.after {
		if traits(r.columns[i])&(inKey|toastable) == toastable {
			r.buffer = v.append(r.buffer)
		}
	}
	return r.buffer
}

// complete fills in the values that the server has left out of the new row.
func (r *rows[K, V]) complete(oldKey tuple, kept string) {
	if !r.after.hasUnchanged() {
		return
	}
	data := []byte(kept)
	for i := range r.after {
		old := oldKey[i]
		if traits(r.columns[i])&(inKey|toastable) == toastable {
			data = old.decode(data)
		}
		if r.after[i].unchanged {
			r.after[i] = old
		}
	}
}
