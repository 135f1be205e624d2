package operator

import (
	"cmp"
	"fmt"
	"reflect"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/internal/exchange"
	"github.com/weir/weir/internal/keygroup"
)

// A RecordCodec moves the records of one edge into a checkpoint and back.
type RecordCodec interface {
	Schema() codec.Schema
	// Encode passes on the unread records and watermarks of a batch, in order. A
	// value is valid during the call.
	Encode(b exchange.Batch, watermark func(int64), record func(value []byte, time int64)) error
	// Hash returns that of a record's key, or zero if the edge is not keyed.
	Hash(value []byte) (uint64, error)
	// Feed gives a record to the consumer.
	Feed(consumer Port, value []byte, time int64) error
}

// recordCodec is stricter than state's. A field of state is skipped on purpose, but
// whether a record is queued at a barrier is chance.
func recordCodec[T any](custom []codec.Custom) (*codec.Codec[T], error) {
	c, err := codec.For[T](custom...)
	if field := skippedField(reflect.TypeFor[T](), map[reflect.Type]bool{}); err == nil && field != "" {
		return nil, fmt.Errorf(`%s is tagged codec:"-", and would be lost; remove the tag, or keep checkpoints aligned`, field)
	}
	return c, err
}

func skippedField(t reflect.Type, seen map[reflect.Type]bool) (name string) {
	if seen[t] {
		return ""
	}
	switch seen[t] = true; t.Kind() {
	case reflect.Map:
		return cmp.Or(skippedField(t.Key(), seen), skippedField(t.Elem(), seen))
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return skippedField(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if f.Tag.Get("codec") == "-" {
				return fmt.Sprintf("%v.%s", t, f.Name)
			}
			name = cmp.Or(name, skippedField(f.Type, seen))
		}
	default:
	}
	return name
}

type plainCodec[T any] struct{ *codec.Codec[T] }

// Codec implements [Edge].
func (PlainEdge[T]) Codec(custom []codec.Custom) (RecordCodec, error) {
	c, err := recordCodec[T](custom)
	return plainCodec[T]{c}, err
}

func (c plainCodec[T]) Encode(b exchange.Batch, watermark func(int64), record func([]byte, int64)) error {
	var buf []byte
	return exchange.Unread(b, watermark, func(item *exchange.Record[T]) (err error) {
		buf, err = c.Append(buf[:0], &item.Value)
		record(buf, item.Time)
		return err
	})
}

func (plainCodec[T]) Hash([]byte) (uint64, error) { return 0, nil }

func (c plainCodec[T]) Feed(consumer Port, value []byte, time int64) error {
	var v T
	err := c.Decode(value, &v)
	if err == nil {
		consumer.(func(T, int64))(v, time)
	}
	return err
}

// keyedCodec stores no keys, since the key function gives them again.
type keyedCodec[K comparable, T any] struct {
	*codec.Codec[T]
	edge KeyedEdge[K, T]
}

// Codec implements [Edge].
func (e KeyedEdge[K, T]) Codec(custom []codec.Custom) (RecordCodec, error) {
	c, err := recordCodec[T](custom)
	return keyedCodec[K, T]{c, e}, err
}

func (c keyedCodec[K, T]) Encode(b exchange.Batch, watermark func(int64), record func([]byte, int64)) error {
	var buf []byte
	return exchange.Unread(b, watermark, func(item *exchange.Keyed[K, T]) (err error) {
		buf, err = c.Append(buf[:0], &item.Value)
		record(buf, item.Time)
		return err
	})
}

func (c keyedCodec[K, T]) item(value []byte, time int64) (item exchange.Keyed[K, T], err error) {
	if err = c.Decode(value, &item.Value); err == nil {
		item.Key, item.Time = c.edge.Key(item.Value), time
		item.Hash = keygroup.Hash(c.edge.Keys.Append(nil, item.Key))
	}
	return item, err
}

func (c keyedCodec[K, T]) Hash(value []byte) (uint64, error) {
	item, err := c.item(value, NoTime)
	return item.Hash, err
}

func (c keyedCodec[K, T]) Feed(consumer Port, value []byte, time int64) error {
	item, err := c.item(value, time)
	if err == nil {
		consumer.(exchange.Reader)(exchange.BatchOf(item), nil)
	}
	return err
}
