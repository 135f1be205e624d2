package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	// firstMinute is when the first order is placed, in milliseconds since 1970.
	firstMinute = 1_700_000_040_000
	minuteMS    = 60_000
	// disorderMS is the most by which an order is older than one before it. Both jobs allow 10 s.
	disorderMS = 5000
)

// An orderFeed is an endless series of orders, each of which follows from its index.
type orderFeed struct{ shops, perMinute int64 }

// A shopOrder has the fields of an order that the sums depend on.
type shopOrder struct{ shop, quantity, cents, placed int64 }

func (f orderFeed) order(i int64) shopOrder {
	a := mix(uint64(i))
	b := mix(a)
	return shopOrder{
		shop:     int64(a % uint64(f.shops)),
		quantity: int64(1 + b%4),
		cents:    int64(100 + b>>8%50_000),
		placed:   max(firstMinute, firstMinute+i*minuteMS/f.perMinute-int64(b>>32%disorderMS)),
	}
}

func shopName(shop int64) string { return fmt.Sprintf("shop-%06d", shop) }

var (
	countries = []string{"DE", "US", "FR", "JP", "BR", "IN", "GB", "PL"}
	payments  = []string{"card", "invoice", "wallet", "transfer"}
)

// record returns an order as JSON of about 200 bytes, with its shop as the key.
func (f orderFeed) record(topic string, i int64) *kgo.Record {
	o, r := f.order(i), mix(^uint64(i))
	shop := shopName(o.shop)
	value := fmt.Appendf(make([]byte, 0, 224),
		`{"id":"ord-%016x","shop":"%s","customer":"customer%d@example.com","product":"SKU-%05d","country":"%s","payment":"%s","quantity":%d,"cents":%d,"placed":%d}`,
		r, shop, r%1_000_000, r>>20%20_000, countries[r>>40%8], payments[r>>50%4], o.quantity, o.cents, o.placed)
	return &kgo.Record{Topic: topic, Key: []byte(shop), Value: value}
}

// closing returns how many orders close so many minutes, and no more. They end in the middle of
// the next minute, so it does not matter that Kafka Streams has a time for each partition.
func (f orderFeed) closing(minutes int64) int64 { return minutes*f.perMinute + f.perMinute/2 }

// sums is the model: the rows of the first so many minutes.
func (f orderFeed) sums(minutes int64) minuteSums {
	sums := minuteSums{}
	for i := range f.closing(minutes) {
		o := f.order(i)
		if minute := o.placed - o.placed%minuteMS; minute < firstMinute+minutes*minuteMS {
			key := shopMinute{shopName(o.shop), minute}
			sum := sums[key]
			sums[key] = minuteSum{sum.Orders + 1, sum.Cents + o.quantity*o.cents}
		}
	}
	return sums
}

// javaLZ4 compresses in blocks of 64 KiB, as Java's producer does. The 4 MiB of franz-go's own would
// make both jobs keep buffers of that size.
type javaLZ4 struct{}

func (javaLZ4) Compress(dst *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	w := lz4.NewWriter(dst)
	err := w.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
	_, writeErr := w.Write(src)
	if errors.Join(err, writeErr, w.Close()) != nil {
		return nil, kgo.CodecError
	}
	return dst.Bytes(), kgo.CodecLz4
}

// produce writes the orders from one index up to another.
func (f orderFeed) produce(ctx context.Context, client *kgo.Client, topic string, from, to int64) error {
	const chunk = 20_000
	for ; from < to; from += chunk {
		var records []*kgo.Record
		for i := from; i < min(to, from+chunk); i++ {
			records = append(records, f.record(topic, i))
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}

// startLive writes a minute of orders in each period, until finish is called. That returns how many
// minutes the orders close, and may be called again.
func (f orderFeed) startLive(ctx context.Context, client *kgo.Client, topic string, period time.Duration) (finish func() (minutes int64, err error)) {
	start, stop := time.Now(), make(chan struct{})
	var minutes int64
	var producing errgroup.Group
	producing.Go(func() error {
		for written := int64(0); ; written = f.closing(minutes) {
			select {
			case <-stop:
				return nil
			case <-time.After(time.Until(start.Add(time.Duration(minutes) * period))):
			}
			minutes++
			if err := f.produce(ctx, client, topic, written, f.closing(minutes)); err != nil {
				return err
			}
		}
	})
	return sync.OnceValues(func() (int64, error) {
		close(stop)
		err := producing.Wait()
		return minutes, err
	})
}
