//go:build unix

package cluster

import (
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	partitions = 3
	pages      = 7
	// A minute has 60 views, so the input gains one about every tick.
	viewsPerTick = 50
	tick         = 50 * time.Millisecond
)

var dawn = time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)

func pageOf(view int) string { return fmt.Sprint("/page/", view%pages) }

// topics feed the job without a pause, and check each count that it commits.
type topics struct {
	address string
	views   atomic.Int64

	mu   sync.Mutex
	seen map[string]bool
	// complete is the number of minutes from the first on that have all their counts.
	complete int
}

func startTopics(tb testing.TB) *topics {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, "views", "counts"))
	must(tb, err)
	tb.Cleanup(broker.Close)
	k := &topics{address: broker.ListenAddrs()[0], seen: map[string]bool{}}
	client, err := kgo.NewClient(kgo.SeedBrokers(k.address), kgo.DisableClientMetrics(), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ConsumeTopics("counts"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(tick))
	must(tb, err)
	ctx := tb.Context()
	var running sync.WaitGroup
	tb.Cleanup(func() {
		running.Wait()
		client.Close()
	})
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(tick) {
			var records []*kgo.Record
			for range viewsPerTick {
				view := int(k.views.Add(1) - 1)
				value := fmt.Appendf(nil, `{"page":%q,"time":%q}`, pageOf(view), dawn.Add(time.Duration(view)*time.Second).Format(time.RFC3339))
				records = append(records, &kgo.Record{Topic: "views", Partition: int32(view % partitions), Value: value})
			}
			if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil && ctx.Err() == nil {
				tb.Error(err)
			}
		}
	})
	running.Go(func() {
		for ctx.Err() == nil {
			for r := range client.PollFetches(ctx).RecordsAll() {
				if err := k.check(r.Value); err != nil {
					tb.Error(err)
				}
			}
		}
	})
	return k
}

func (k *topics) check(value []byte) error {
	var got struct {
		Page   string
		Minute time.Time
		Views  int
	}
	if err := json.Unmarshal(value, &got); err != nil {
		return err
	}
	minute, want := int(got.Minute.Sub(dawn)/time.Minute), 0
	for view := 60 * minute; view < 60*(minute+1); view++ {
		if pageOf(view) == got.Page {
			want++
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	key := fmt.Sprint(minute, got.Page)
	if k.seen[key] || got.Views != want {
		return fmt.Errorf("%s is committed; it should have %d views, and has come before: %t", value, want, k.seen[key])
	}
	for k.seen[key] = true; ; k.complete++ {
		for page := range pages {
			if !k.seen[fmt.Sprint(k.complete, pageOf(page))] {
				return nil
			}
		}
	}
}

// caughtUp returns what reports whether the counts of all views so far have been committed.
func (k *topics) caughtUp() func() bool {
	minutes := int(k.views.Load())/60 + 1
	return func() bool {
		k.mu.Lock()
		defer k.mu.Unlock()
		return k.complete >= minutes
	}
}
