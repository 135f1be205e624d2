package kafka

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Lag is how far a source is behind in a partition.
type Lag struct {
	Topic     string
	Partition int32
	// Offset is the next to be read.
	Offset int64
	// Behind counts the offsets from there to [Latest], or to the source's end. Markers
	// of transactions, and aborted or compacted records, count too.
	Behind int64
}

// Lag asks the brokers how far behind the source is in each partition that this process
// is reading, in order. It may be called from any goroutine.
func (s *Source[T]) Lag(ctx context.Context) ([]Lag, error) {
	var positions []Position
	s.mu.Lock()
	for f := range s.feeds {
		p := f.from
		p.Offset = f.read.Load()
		positions = append(positions, p)
	}
	s.mu.Unlock()
	if len(positions) == 0 {
		return nil, nil
	}
	slices.SortFunc(positions, func(a, b Position) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	var topics []string
	for _, p := range positions {
		topics = append(topics, p.Topic)
	}
	topics = slices.Compact(topics)
	var ends offsets
	err := s.cluster.call(ctx, &s.keeper, func(client *kgo.Client) (err error) {
		ends, err = Latest().resolve(ctx, kadm.NewClient(client), "", topics)
		return err
	})
	if err != nil {
		return nil, err
	}
	lags := make([]Lag, len(positions))
	for i, p := range positions {
		lags[i] = Lag{p.Topic, p.Partition, p.Offset, max(0, min(ends[p.partition()], p.End)-p.Offset)}
	}
	return lags, nil
}
