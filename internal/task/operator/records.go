package operator

import (
	"fmt"
	"sync"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/internal/task/exchange"
)

// A RecordCodec moves the records of one edge into a checkpoint, a blocking
// partition or a network, and back.
type RecordCodec interface {
	Schema() codec.Schema
	Upgrade(stored codec.Schema, migrations []codec.Migration) (codec.Upgrade, error)
	// Encode passes on the unread records and watermarks of a batch, in order. A
	// value is valid during the call.
	Encode(b exchange.Batch, watermark func(int64), record func(value []byte, time int64)) error
	// Hash returns the hash of an encoded record's key, or zero if the edge is not keyed.
	Hash(value []byte) (uint64, error)
	// Decode returns a batch for the edge's [Edge.Reader].
	Decode(records ...snapshot.Record) (exchange.Batch, error)
	// Pack appends a whole batch, with its watermarks, for Unpack in another process.
	Pack(dst []byte, b exchange.Batch) ([]byte, error)
	Unpack(exchange.Packed) (exchange.Batch, error)
}

// recordCodec is stricter than state's. A field of state is skipped on purpose, but
// whether a record is queued at a barrier is chance.
func recordCodec[T any](custom []codec.Custom) (*codec.Codec[T], error) {
	c, err := codec.For[T](custom...)
	if err != nil {
		return nil, err
	}
	if field := c.SkippedField(); field != "" {
		return nil, fmt.Errorf(`%s is tagged codec:"-", and would be lost; remove the tag`, field)
	}
	return c, nil
}

// edgeCodec is the [RecordCodec] of an edge whose batches have items of type E.
type edgeCodec[T, E any] struct {
	*codec.Codec[T]
	// parts returns the addresses of an item's value and timestamp.
	parts func(*E) (value *T, time *int64)
	// complete fills in the keys and hashes of decoded items, and returns the last one's hash.
	complete func([]E) uint64
	unpacked *sync.Pool
}

// Codec implements [Edge].
func (PlainEdge[T]) Codec(custom []codec.Custom) (RecordCodec, error) {
	c, err := recordCodec[T](custom)
	return edgeCodec[T, exchange.Record[T]]{
		Codec:    c,
		parts:    func(r *exchange.Record[T]) (*T, *int64) { return &r.Value, &r.Time },
		complete: func([]exchange.Record[T]) uint64 { return 0 },
		unpacked: new(sync.Pool),
	}, err
}

// Codec implements [Edge]. It stores no keys, since the key function gives them again.
func (e KeyedEdge[K, T]) Codec(custom []codec.Custom) (RecordCodec, error) {
	c, err := recordCodec[T](custom)
	return edgeCodec[T, exchange.Keyed[K, T]]{
		Codec: c,
		parts: func(r *exchange.Keyed[K, T]) (*T, *int64) { return &r.Value, &r.Time },
		complete: func(items []exchange.Keyed[K, T]) (hash uint64) {
			hasher := keygroup.NewHasher(e.Keys)
			for i := range items {
				item := &items[i]
				item.Key = e.Key(item.Value)
				hash = hasher.Hash(item.Key)
				item.Hash = hash
			}
			return hash
		},
		unpacked: new(sync.Pool),
	}, err
}

func (c edgeCodec[T, E]) Encode(b exchange.Batch, watermark func(int64), record func([]byte, int64)) error {
	var buf []byte
	return exchange.Unread(b, watermark, func(item *E) (err error) {
		value, time := c.parts(item)
		buf, err = c.Append(buf[:0], value)
		record(buf, *time)
		return err
	})
}

func (c edgeCodec[T, E]) Hash(value []byte) (uint64, error) {
	_, hash, err := c.items([]snapshot.Record{{Value: value}})
	return hash, err
}

func (c edgeCodec[T, E]) Decode(records ...snapshot.Record) (exchange.Batch, error) {
	items, _, err := c.items(records)
	return exchange.BatchOf(items...), err
}

func (c edgeCodec[T, E]) items(records []snapshot.Record) (items []E, hash uint64, err error) {
	items = make([]E, len(records))
	for i, r := range records {
		value, time := c.parts(&items[i])
		*time = r.Time
		if err := c.Codec.Decode(r.Value, value); err != nil {
			return nil, 0, err
		}
	}
	return items, c.complete(items), nil
}
