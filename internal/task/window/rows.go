package window

import (
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"sync"
	"unsafe"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/codec/wire"
	"github.com/weir/weir/internal/state"
)

// rows are the records that wait on one side of a join, in the order of their times, and of their
// arrival among equals. Each is its time, the length of its value, and that value; see [rowForm].
// As bytes they take little memory, and the garbage collector does not scan them.
type rows []byte

const rowHeader = 8 + 4

// stamped is the stored form of a row.
type stamped[T any] struct {
	Time  int64
	Value T
}

func appendRow(dst rows, time int64, value []byte) rows {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(time))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(value)))
	return append(dst, value...)
}

// time returns that of the first row, like size and value.
func (r rows) time() int64   { return int64(binary.LittleEndian.Uint64(r)) }
func (r rows) size() int     { return rowHeader + int(binary.LittleEndian.Uint32(r[8:])) }
func (r rows) value() []byte { return r[rowHeader:r.size()] }

// through returns the size and the number of the leading rows with times up to t, at most limit of
// them, and the time of the last.
func (r rows) through(t int64, limit int) (size, n int, last int64) {
	for size < len(r) && n < limit && r[size:].time() <= t {
		last = r[size:].time()
		size += r[size:].size()
		n++
	}
	return size, n, last
}

const noLimit = math.MaxInt

// insertAt adds a row before the one at an offset. Without a recycler, it leaves room as append does.
func (r rows) insertAt(offset int, row rows, recycler *state.Recycler) rows {
	if recycler != nil {
		r = recycler.Append(r, row)
	} else {
		r = append(r, row...)
	}
	if offset < len(r)-len(row) {
		copy(r[offset+len(row):], r[offset:])
		copy(r[offset:], row)
	}
	return r
}

// A rowForm converts between records, the values of rows, and the stored form of rows. Its methods may
// be called concurrently.
type rowForm[T any] struct {
	codec *codec.Codec[T]
	// plain says that a value is the record's own memory, not its encoding. That is far cheaper to
	// write and to read, and right for a record that points to nothing and is stored whole.
	plain bool
	// records has room for plain records on their way to the codec, since rows are not aligned.
	records *sync.Pool
}

func newRowForm[T any](c *codec.Codec[T]) rowForm[T] {
	plain := c != nil && !codec.HasPointers(reflect.TypeFor[T]()) && c.Plan().SkippedField() == ""
	return rowForm[T]{c, plain, &sync.Pool{New: func() any { return new(T) }}}
}

func memoryOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// appendRow appends the row of a record.
func (f rowForm[T]) appendRow(dst rows, time int64, v *T) (_ rows, err error) {
	if f.plain {
		return appendRow(dst, time, memoryOf(v)), nil
	}
	start := len(dst)
	dst, err = f.codec.Append(appendRow(dst, time, nil), v)
	if err == nil {
		binary.LittleEndian.PutUint32(dst[start+8:], uint32(len(dst)-start-rowHeader))
	}
	return dst, err
}

// decode sets v to the record in a row's value.
func (f rowForm[T]) decode(value []byte, v *T) error {
	if f.plain {
		copy(memoryOf(v), value)
		return nil
	}
	return f.codec.Decode(value, v)
}

// appendStored appends the rows as a []stamped.
func (f rowForm[T]) appendStored(dst []byte, r rows) (_ []byte, err error) {
	_, n, _ := r.through(math.MaxInt64, noLimit)
	dst = wire.AppendArrayLen(dst, n)
	var record *T
	if f.plain && n > 0 {
		record = f.records.Get().(*T)
		defer f.records.Put(record)
	}
	for ; len(r) > 0 && err == nil; r = r[r.size():] {
		dst = wire.AppendArrayLen(dst, 2)
		dst = wire.AppendInt(dst, r.time())
		if f.plain {
			copy(memoryOf(record), r.value())
			dst, err = f.codec.Append(dst, record)
		} else {
			dst = append(dst, r.value()...)
		}
	}
	return dst, err
}

// readStored is the inverse of appendStored.
func (f rowForm[T]) readStored(in *wire.Reader) (r rows, err error) {
	if in.Nil() {
		return nil, nil
	}
	var record T
	n, err := in.ArrayLen()
	for ; n > 0 && err == nil; n-- {
		pairErr := in.Array(2)
		time, timeErr := state.ReadInt(in)
		value, valueErr := in.Raw()
		err = errors.Join(pairErr, timeErr, valueErr)
		if f.plain && err == nil {
			err = f.codec.Decode(value, &record)
			value = memoryOf(&record)
		}
		r = appendRow(r, time, value)
	}
	return r, err
}

// pagePacking is the [state.Packing] of a page, which is rows that never change.
type pagePacking[T any] struct{ form rowForm[T] }

func (p pagePacking[T]) Append(dst []byte, page *string) ([]byte, error) {
	return p.form.appendStored(dst, state.BytesOf(*page))
}

func (p pagePacking[T]) Decode(src []byte, page *string) error {
	in := wire.NewReader(src)
	r, err := p.form.readStored(&in)
	*page = string(r)
	return err
}
