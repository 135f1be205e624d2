package kafka_test

import (
	"slices"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/weirtest"
)

func TestSourceContract(t *testing.T) {
	t.Parallel()
	for name, bounded := range map[string]bool{"endless": false, "bounded": true} {
		t.Run(name, weirtest.SourceContract[int, kafka.Position]{
			Over: func(t *testing.T, numbers []int) func() weir.Source[int, kafka.Position] {
				b := anyBroker(t, 4)
				for p, part := range slices.Collect(slices.Chunk(numbers, len(numbers)/4)) {
					b.put("in", int32(p), part...)
				}
				return func() weir.Source[int, kafka.Position] {
					source := kafka.JSON[int](b.cluster, b.name("in"))
					if bounded {
						source.End(kafka.Latest())
					}
					return source
				}
			},
			Number: func(n int) int { return n },
		}.Run)
	}
}

func TestSinkContract(t *testing.T) {
	t.Parallel()
	for name, atLeastOnce := range map[string]bool{"exactly once": false, "at least once": true} {
		t.Run(name, weirtest.SinkContract[int, kafka.Txn]{
			Into: func(t *testing.T) (func() weir.Sink[int, kafka.Txn], func() []int) {
				b := anyBroker(t, 3)
				return func() weir.Sink[int, kafka.Txn] {
					sink := b.sink()
					if atLeastOnce {
						sink.AtLeastOnce()
					}
					return sink
				}, b.output
			},
			Record:      func(n int) int { return n },
			AtLeastOnce: atLeastOnce,
		}.Run)
	}
}
