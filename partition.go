package weir

import "github.com/weir/weir/graph"

//go:noinline
func (s *stream) partitioned(p graph.Partitioner, choose any) *stream {
	return s.withTaps(func(t *tap) {
		t.partitioner = p
		t.choose = choose
	})
}

// Forward keeps each record in the subtask with the same number. It is the
// default between operators of equal parallelism, and a mistake between others.
func (s Stream[T]) Forward() Stream[T] {
	return Stream[T]{core: s.core.partitioned(graph.Forward, nil)}
}

// Rebalance sends records to all subtasks in turn. It is the default where the
// parallelism changes.
func (s Stream[T]) Rebalance() Stream[T] {
	return Stream[T]{core: s.core.partitioned(graph.Rebalance, nil)}
}

// Rescale is like Rebalance, but each sender has its own share of the receivers.
func (s Stream[T]) Rescale() Stream[T] {
	return Stream[T]{core: s.core.partitioned(graph.Rescale, nil)}
}

// Shuffle sends each record to a random subtask.
func (s Stream[T]) Shuffle() Stream[T] {
	return Stream[T]{core: s.core.partitioned(graph.Shuffle, nil)}
}

// Broadcast sends each record to every subtask.
func (s Stream[T]) Broadcast() Stream[T] {
	return Stream[T]{core: s.core.partitioned(graph.Broadcast, nil)}
}

// Global sends all records to the first subtask.
func (s Stream[T]) Global() Stream[T] { return Stream[T]{core: s.core.partitioned(graph.Global, nil)} }

// PartitionBy sends each record to the subtask that choose picks among n,
// counted from zero.
func (s Stream[T]) PartitionBy(choose func(v T, n int) int) Stream[T] {
	return Stream[T]{core: s.core.partitioned(graph.Custom, choose)}
}

// Blocking sends the records through disk: their receivers get them once the sender has
// finished, so the two need not run at one time. Package codec must accept T. The job
// is then staged; see [Config.Schedule]. No record is late after a blocking edge, since
// time stands still there until all have been read.
func (s Stream[T]) Blocking() Stream[T] {
	return Stream[T]{core: s.core.withTaps(block)}
}

func block(t *tap) { t.shuffle = graph.Blocking }
