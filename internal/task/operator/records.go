package operator

import (
	"fmt"
	"unsafe"

	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/internal/task/exchange"
)

// A RecordCodec moves the records of one edge into a checkpoint, a blocking partition or a network,
// and back. It stores no keys, since the key function gives them again.
type RecordCodec struct {
	// Plan is that of the records.
	Plan *codec.Plan
	edge Edge
	pool *exchange.Pool
}

// recordPlan is stricter than state's. A field of state is skipped on purpose, but
// whether a record is queued at a barrier is chance.
func recordPlan(record *erased.Type, custom []codec.Custom) (*codec.Plan, error) {
	plan, err := codec.NewPlan(record, custom...)
	if err != nil {
		return nil, err
	}
	if field := plan.SkippedField(); field != "" {
		return nil, fmt.Errorf(`%s is tagged codec:"-", and would be lost; remove the tag`, field)
	}
	return plan, nil
}

// Codec compiles a codec for the edge's records.
func (e Edge) Codec(custom []codec.Custom) (*RecordCodec, error) {
	plan, err := recordPlan(e.record, custom)
	if err != nil {
		return nil, err
	}
	return &RecordCodec{plan, e, exchange.NewPool(e.item)}, nil
}

func (c *RecordCodec) timeOf(item unsafe.Pointer) *int64 {
	return (*int64)(unsafe.Add(item, c.edge.timeOffset))
}

// rekey fills in the keys and hashes of decoded items, and returns the last one's hash, or zero if
// the edge is not keyed.
func (c *RecordCodec) rekey(items erased.Slice) (hash uint64) {
	if c.edge.rekey == nil {
		return 0
	}
	hasher := keygroup.NewHasher(c.edge.keys)
	for i := range items.Len {
		hash = c.edge.rekey(c.edge.item.At(items, i), &hasher)
	}
	return hash
}

// Encode passes on the unread records and watermarks of a batch, in order. A value is valid during
// the call.
func (c *RecordCodec) Encode(b exchange.Batch, watermark func(int64), record func(value []byte, time int64)) error {
	var buf []byte
	return exchange.Unread(b, watermark, func(item unsafe.Pointer) (err error) {
		buf, err = c.Plan.Append(buf[:0], item)
		record(buf, *c.timeOf(item))
		return err
	})
}

// Hash returns the hash of an encoded record's key, or zero if the edge is not keyed.
func (c *RecordCodec) Hash(value []byte) (uint64, error) {
	item := erased.Slice{Base: c.edge.item.New(), Len: 1, Cap: 1}
	if err := c.Plan.Decode(value, item.Base); err != nil {
		return 0, err
	}
	return c.rekey(item), nil
}

// Decode returns a batch for the edge's Reader.
func (c *RecordCodec) Decode(records ...snapshot.Record) (exchange.Batch, error) {
	b, items := c.pool.Batch(len(records))
	for i, r := range records {
		item := c.edge.item.At(items, i)
		*c.timeOf(item) = r.Time
		if err := c.Plan.Decode(r.Value, item); err != nil {
			return nil, err
		}
	}
	c.rekey(items)
	return b, nil
}
