package kafka

import (
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/internal/reuse"
)

// A bufferWriter gathers messages for the checkpoint. It never talks to Kafka.
type bufferWriter[T any] struct {
	encoder[T]
	id       string
	limit    int
	messages []byte
	renewal  time.Duration
	renewed  time.Time
}

func (w *bufferWriter[T]) Write(v T) error {
	m, err := w.encode(v)
	if err != nil {
		return err
	}
	if size, need := len(w.messages), batchOverhead+len(m.Key)+len(m.Value); cap(w.messages)-size < need {
		// Left to itself, append grows by a quarter, and so copies the buffer five times over.
		w.messages = slices.Grow(w.messages, max(size, need))
	}
	w.messages = appendMessage(w.messages, m)
	return nil
}

func (w *bufferWriter[T]) Full() bool { return len(w.messages) >= w.limit }

func (w *bufferWriter[T]) Prepare(weir.TxnID, bool) (Txn, bool, error) {
	if len(w.messages) == 0 && time.Since(w.renewed) < w.renewal {
		return Txn{}, false, nil
	}
	txn := Txn{w.topic, w.id, w.messages}
	w.messages = reuse.Buffer(w.messages)
	w.renewed = time.Now()
	return txn, true, nil
}

func (w *bufferWriter[T]) Close() error { return nil }

// A directWriter sends messages as they come.
type directWriter[T any] struct {
	encoder[T]
	producer *producer
}

func newDirectWriter[T any](cluster Cluster, e encoder[T]) (weir.Writer[T, Txn], error) {
	client, err := cluster.client(e.limits.option())
	if err != nil {
		return nil, err
	}
	return &directWriter[T]{e, newProducer(cluster, client, e.topic)}, nil
}

func (w *directWriter[T]) Write(v T) error {
	m, err := w.encode(v)
	if err != nil {
		return err
	}
	return w.producer.send(w.ctx, m)
}

func (w *directWriter[T]) Prepare(weir.TxnID, bool) (Txn, bool, error) {
	return Txn{}, false, w.producer.flush(w.ctx)
}

func (w *directWriter[T]) Close() error {
	w.producer.client.Close()
	return nil
}
