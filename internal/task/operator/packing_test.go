package operator

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/task/exchange"
)

func TestBatchOverTheLimitIsNotPacked(t *testing.T) {
	c, err := PlainEdge[string]{}.Codec(nil)
	if err != nil {
		t.Fatal(err)
	}
	records := slices.Repeat([]exchange.Record[string]{{Value: strings.Repeat("x", 2<<20)}}, 1024)
	if _, err := c.Pack(nil, exchange.BatchOf(records...)); !errors.Is(err, codec.ErrTooLarge) {
		t.Errorf("a batch of 2 GiB gives %v", err)
	}
	// One that is measured on the way is packed whole.
	if packed, err := c.Pack(nil, exchange.BatchOf(records[:40]...)); err != nil || len(packed)>>20 != 80 {
		t.Errorf("a batch of 80 MiB gives %d bytes and %v", len(packed), err)
	}
}
