package codec

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"github.com/weir/weir/internal/codec/wire"
)

var errDuplicateKey = errors.New("the map holds a key twice")

// A sorter is the scratch space for encoding one map.
type sorter struct {
	m, key, elem reflect.Value // addressable
	spans        []span
	unsorted     []byte
}

// A span is where one encoded entry lies in sorter.unsorted.
type span struct{ start, end int }

func newSorterPool(t reflect.Type) *sync.Pool {
	return &sync.Pool{New: func() any {
		return &sorter{m: variable(t), key: variable(t.Key()), elem: variable(t.Elem())}
	}}
}

func variable(t reflect.Type) reflect.Value { return reflect.New(t).Elem() }

func address(v reflect.Value) unsafe.Pointer { return unsafe.Pointer(v.UnsafeAddr()) }

// appendMap appends the map m, which is the one word that a map value consists of.
func (n *node) appendMap(dst []byte, m unsafe.Pointer, depth int) (_ []byte, err error) {
	s := n.sorters.Get().(*sorter)
	defer func() {
		s.m.SetZero()
		s.key.SetZero()
		s.elem.SetZero()
		n.sorters.Put(s)
	}()
	*(*unsafe.Pointer)(address(s.m)) = m
	if tooLong(s.m.Len()) {
		return nil, errTooLong
	}
	dst = wire.AppendMapLen(dst, s.m.Len())

	base, trusted := len(dst), trialEnd(dst, depth)
	s.spans = s.spans[:0]
	for it := s.m.MapRange(); it.Next(); {
		s.key.SetIterKey(it)
		s.elem.SetIterValue(it)
		start := len(dst)
		dst, err = n.key.append(dst, address(s.key), depth)
		if err != nil {
			return nil, at("[key]", err)
		}
		dst, err = n.elem.append(dst, address(s.elem), depth)
		if err != nil && n.key.op == opString && n.elem.op == opDynamic {
			return nil, atKey(s.key.String(), err) // In a JSON object, the key is a field's name.
		}
		if err != nil {
			return nil, at("[]", err)
		}
		s.spans = append(s.spans, span{start - base, len(dst) - base})
		if len(dst) > trusted {
			if err := n.measureMap(s, depth); err != nil {
				return nil, err
			}
			trusted = math.MaxInt
		}
	}
	s.sort(dst[base:])
	return dst, nil
}

func (n *node) measureMap(s *sorter, depth int) error {
	sizer := Sizer{Limit: MaxBytes}
	for it := s.m.MapRange(); it.Next(); {
		s.key.SetIterKey(it)
		s.elem.SetIterValue(it)
		if err := sizer.Add(n.key.append(sizer.Scratch, address(s.key), depth)); err != nil {
			return err
		}
		if err := sizer.Add(n.elem.append(sizer.Scratch, address(s.elem), depth)); err != nil {
			return err
		}
	}
	return nil
}

// sort orders the entries in b. No key is a prefix of another, so comparing
// whole entries orders them by key, and breaks ties between NaN keys too.
func (s *sorter) sort(b []byte) {
	if len(s.spans) < 2 {
		return
	}
	s.unsorted = append(s.unsorted[:0], b...)
	slices.SortFunc(s.spans, func(x, y span) int {
		return bytes.Compare(s.unsorted[x.start:x.end], s.unsorted[y.start:y.end])
	})
	for _, e := range s.spans {
		b = b[copy(b, s.unsorted[e.start:e.end]):]
	}
}

// entries decodes a map and returns its one word.
func (d *decoder) entries(n *node, depth int) (unsafe.Pointer, error) {
	count, err := d.MapLen()
	if err != nil {
		return nil, err
	}
	if err := d.claim(count, n.key.minLen+n.elem.minLen); err != nil {
		return nil, err
	}
	m := reflect.MakeMapWithSize(n.typ, count)
	key, elem := variable(n.key.typ), variable(n.elem.typ)
	for range count {
		if err := d.value(n.key, address(key), depth); err != nil {
			return nil, at("[key]", err)
		}
		if err := d.value(n.elem, address(elem), depth); err != nil {
			return nil, at("[]", err)
		}
		m.SetMapIndex(key, elem)
		key.SetZero()
		if n.elem.exposed {
			elem = variable(n.elem.typ) // The stored copy may point into the old one.
		} else {
			elem.SetZero()
		}
	}
	if m.Len() != count {
		return nil, errDuplicateKey
	}
	return m.UnsafePointer(), nil
}
