package codec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/weir/weir/restart"
)

// A dynamic value is what a variable of type any holds. No plan can be compiled for it, so the
// msgpack library writes and reads it. Only JSON's types are allowed, because for those the
// msgpack type says which Go type to bring back.
//
// The library's Encode and DecodeInterface get only scalars. Given a whole value, they would turn a
// json.Number into a string and a nil slice into nil, and follow a cycle until the stack overflows.

// These msgpack extension types stand for the values that msgpack has no type for. They are not
// registered with the library, whose registry is shared with the host program.
const (
	extNumber   = 1 // The body is the text of a json.Number.
	extNilSlice = 2 // The body is empty.
	extNilMap   = 3 // The body is empty.
)

// appendDynamic appends v. It checks all of v first, so that a cycle or a value that is too
// large fails before it has taken any memory.
func appendDynamic(dst []byte, v any, depth int) ([]byte, error) {
	var size dynamicSize
	if err := size.add(v, depth); err != nil {
		return nil, err
	}
	w := dynamicWriters.Get().(*dynamicWriter)
	defer dynamicWriters.Put(w)
	w.out = *bytes.NewBuffer(dst)
	w.Reset(&w.out)
	err := w.write(v)
	dst = w.out.Bytes()
	w.out = bytes.Buffer{}
	return dst, err
}

// A dynamicSize is a lower bound on the length of an encoding.
type dynamicSize int

// add counts v, and returns an error that names the place if any part of v cannot be stored.
func (s *dynamicSize) add(v any, depth int) error {
	*s++
	switch v := v.(type) {
	case nil, bool:
	case float64:
		*s += 8
	case string:
		*s += dynamicSize(len(v))
	case json.Number:
		*s += dynamicSize(len(v))
	case []any:
		if depth > maxDepth {
			return errTooDeep
		}
		for i, item := range v {
			if err := s.add(item, depth+1); err != nil {
				return atIndex(i, err)
			}
		}
	case map[string]any:
		if depth > maxDepth {
			return errTooDeep
		}
		for key, item := range v {
			*s += dynamicSize(1 + len(key))
			if err := s.add(item, depth+1); err != nil {
				return atKey(key, err)
			}
		}
	default:
		return restart.Permanent(fmt.Errorf("a value of type %T cannot be stored in an any, which may hold only "+
			"nil, bool, float64, string, json.Number, []any and map[string]any; convert it, or use a field of its own type", v))
	}
	if tooLong(int(*s)) {
		return errTooLong
	}
	return nil
}

type dynamicWriter struct {
	*msgpack.Encoder
	out bytes.Buffer
}

var dynamicWriters = sync.Pool{New: func() any { return &dynamicWriter{Encoder: msgpack.NewEncoder(nil)} }}

// write encodes a value that [dynamicSize.add] has accepted.
func (w *dynamicWriter) write(v any) error {
	switch v := v.(type) {
	case json.Number:
		err := w.EncodeExtHeader(extNumber, len(v))
		w.out.WriteString(string(v))
		return err
	case []any:
		if v == nil {
			return w.EncodeExtHeader(extNilSlice, 0)
		}
		err := w.EncodeArrayLen(len(v))
		for _, item := range v {
			err = cmp.Or(err, w.write(item))
		}
		return err
	case map[string]any:
		if v == nil {
			return w.EncodeExtHeader(extNilMap, 0)
		}
		keys := slices.AppendSeq(make([]string, 0, len(v)), maps.Keys(v))
		slices.SortFunc(keys, compareEncoded)
		err := w.EncodeMapLen(len(v))
		for _, key := range keys {
			err = cmp.Or(err, w.EncodeString(key), w.write(v[key]))
		}
		return err
	default:
		return w.Encode(v)
	}
}

// compareEncoded orders strings as their encodings sort, which is the order of every stored map.
func compareEncoded(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// dynamic reads a dynamic value.
func (d *decoder) dynamic(depth int) (any, error) {
	// Stepping over the value proves that the input holds all that its lengths announce. Only
	// then is it safe to allocate by a length that the library has read.
	src, err := d.Raw()
	if err != nil {
		return nil, err
	}
	r := dynamicReaders.Get().(*dynamicReader)
	defer dynamicReaders.Put(r)
	r.in.Reset(src)
	defer r.in.Reset(nil)
	r.Reset(&r.in)
	return r.read(depth)
}

type dynamicReader struct {
	*msgpack.Decoder
	in bytes.Reader
}

var dynamicReaders = sync.Pool{New: func() any { return &dynamicReader{Decoder: msgpack.NewDecoder(nil)} }}

func (r *dynamicReader) read(depth int) (any, error) {
	code, err := r.PeekCode()
	switch {
	case err != nil:
		return nil, err
	case code == msgpcode.Nil, code == msgpcode.False, code == msgpcode.True, code == msgpcode.Double, msgpcode.IsString(code):
		return r.DecodeInterface()
	case msgpcode.IsExt(code):
		return r.readExtension()
	case depth > maxDepth:
		return nil, errTooDeep
	case msgpcode.IsFixedArray(code), code == msgpcode.Array16, code == msgpcode.Array32:
		return r.readSlice(depth + 1)
	case msgpcode.IsFixedMap(code), code == msgpcode.Map16, code == msgpcode.Map32:
		return r.readMap(depth + 1)
	default:
		return nil, fmt.Errorf("want one of JSON's types, found code %#02x", code)
	}
}

func (r *dynamicReader) readExtension() (any, error) {
	ext, size, err := r.DecodeExtHeader()
	switch {
	case err != nil:
		return nil, err
	case ext == extNumber:
		text := make([]byte, size)
		err := r.ReadFull(text)
		return json.Number(text), err
	case ext == extNilSlice && size == 0:
		return []any(nil), nil
	case ext == extNilMap && size == 0:
		return map[string]any(nil), nil
	default:
		return nil, fmt.Errorf("want one of JSON's types, found extension %d of %d bytes", ext, size)
	}
}

func (r *dynamicReader) readSlice(depth int) ([]any, error) {
	count, err := r.DecodeArrayLen()
	if err != nil {
		return nil, err
	}
	items := make([]any, count)
	for i := range items {
		items[i], err = r.read(depth)
		if err != nil {
			return nil, atIndex(i, err)
		}
	}
	return items, nil
}

func (r *dynamicReader) readMap(depth int) (map[string]any, error) {
	count, err := r.DecodeMapLen()
	if err != nil {
		return nil, err
	}
	entries := make(map[string]any, count)
	for range count {
		// DecodeString would also take nil and byte strings.
		if code, _ := r.PeekCode(); !msgpcode.IsString(code) {
			return nil, errors.New("a key of the map is not a string")
		}
		key, err := r.DecodeString()
		if err != nil {
			return nil, err
		}
		entries[key], err = r.read(depth)
		if err != nil {
			return nil, atKey(key, err)
		}
	}
	if len(entries) != count {
		return nil, errDuplicateKey
	}
	return entries, nil
}
