package operator

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/task/exchange"
)

func TestBatchOverTheLimitIsNotPacked(t *testing.T) {
	c, err := PlainEdge[string](nil, nil).Codec(nil)
	if err != nil {
		t.Fatal(err)
	}
	record := exchange.Record[string]{Value: strings.Repeat("x", 2<<20)}
	batchOf := func(n int) exchange.Batch {
		b, items := c.pool.Batch(n)
		copy(erased.As[exchange.Record[string]](items), slices.Repeat([]exchange.Record[string]{record}, n))
		return b
	}
	if _, err := c.Pack(nil, batchOf(1024)); !errors.Is(err, codec.ErrTooLarge) {
		t.Errorf("a batch of 2 GiB gives %v", err)
	}
	// One that is measured on the way is packed whole.
	if packed, err := c.Pack(nil, batchOf(40)); err != nil || len(packed)>>20 != 80 {
		t.Errorf("a batch of 80 MiB gives %d bytes and %v", len(packed), err)
	}
}
