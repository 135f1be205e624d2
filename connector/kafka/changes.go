package kafka

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/weir/weir/table"
)

// Changes reads a topic, usually a compacted one, for [table.FromChanges]. A tombstone deletes its
// key's row, and a message without a key is a bad record.
func Changes[K comparable, V any](cluster Cluster, keys Serde[K], rows Serde[V], topics ...string) *Source[table.Change[K, V]] {
	keyed := Field[table.Change[K, V]]{read: func(_ context.Context, r *Record, _ *table.Change[K, V]) error {
		if r.Key == nil {
			return errors.New("it has no key, and so is no row of a table")
		}
		return nil
	}}
	return Values(cluster, changeSerde[K, V]{rows}, topics...).Fields(keyed).Fields(changeFields[K, V](keys)...)
}

// ChangeSink writes the changes of a table under their keys, with a tombstone for each delete.
// One subtask writes all changes of a key, so they reach the topic in order.
func ChangeSink[K comparable, V any](cluster Cluster, keys Serde[K], rows Serde[V], topic string) *Sink[table.Change[K, V]] {
	s := ValueSink(cluster, changeSerde[K, V]{rows}, topic).Fields(changeFields[K, V](keys)...)
	s.partitioner = func(c table.Change[K, V], n int) int {
		// A table's key has no pointers, so it prints the same in every process.
		return int(crc32.ChecksumIEEE(fmt.Append(nil, c.Key))>>1) % n
	}
	return s
}

func changeFields[K comparable, V any](keys Serde[K]) []Field[table.Change[K, V]] {
	return []Field[table.Change[K, V]]{
		Key(keys, func(c *table.Change[K, V]) *K { return &c.Key }),
		Tombstone(func(c *table.Change[K, V]) *bool { return &c.Deleted }),
	}
}

// A changeSerde has the row of a change for a message's value.
type changeSerde[K comparable, V any] struct{ rows Serde[V] }

func (s changeSerde[K, V]) Validate() error { return validateSerde(s.rows) }

func (s changeSerde[K, V]) Serialize(ctx context.Context, part Part, c table.Change[K, V]) ([]byte, error) {
	return s.rows.Serialize(ctx, part, c.Row)
}

func (s changeSerde[K, V]) Deserialize(ctx context.Context, part Part, data []byte) (c table.Change[K, V], err error) {
	c.Row, err = s.rows.Deserialize(ctx, part, data)
	return c, err
}
