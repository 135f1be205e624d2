package webhook

import (
	"bytes"
	"crypto/sha256"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/internal/jsonrules"
	"github.com/weir/weir/connector/internal/reuse"
)

// A subtask asks for a checkpoint once it holds this much. The number of batches is low because
// a new process sends a whole checkpoint again, and each batch costs a round trip.
const (
	bufferBatches = 100
	bufferBytes   = 16 << 20
)

// A format says how records make up a body.
type format struct{ contentType, prefix, separator, suffix string }

var (
	arrayFormat  = format{"application/json", "[", ",", "]"}
	linesFormat  = format{"application/x-ndjson", "", "\n", "\n"}
	singleFormat = format{contentType: "application/json"}
)

// A writer cuts records into batches, and never talks to the endpoint. The checkpoint stores
// finished bodies with their keys, so no later change of the job can alter either.
type writer[T any] struct {
	sink    *Sink[T]
	start   weir.Start
	options json.Options
	record  bytes.Buffer

	// bodies has the bodies end to end, and ends says where each finished one ends.
	bodies []byte
	ends   []int
	// openRecords and openBytes measure the body that follows the finished ones.
	openRecords, openBytes int
}

func (w *writer[T]) Write(v T) error {
	w.record.Reset()
	if err := json.MarshalWrite(&w.record, &v, w.options); err != nil {
		return weir.BadRecord(fmt.Errorf("cannot encode a record: %w", jsonrules.NameField(err)))
	}
	f, limit := w.sink.format, w.sink.batchBytes
	if size := len(f.prefix) + w.record.Len() + len(f.suffix); size > limit {
		return weir.BadRecord(fmt.Errorf("a record needs a body of %d bytes, but BatchBytes is %d", size, limit))
	}
	if w.openBytes+len(f.separator)+w.record.Len()+len(f.suffix) > limit {
		w.finishBatch()
	}
	lead := f.separator
	if w.openRecords == 0 {
		lead = f.prefix
	}
	w.bodies = append(w.bodies, lead...)
	w.bodies = append(w.bodies, w.record.Bytes()...)
	w.openBytes += len(lead) + w.record.Len()
	w.openRecords++
	if w.openRecords == w.sink.batchRecords {
		w.finishBatch()
	}
	return nil
}

func (w *writer[T]) finishBatch() {
	if w.openRecords == 0 {
		return
	}
	w.bodies = append(w.bodies, w.sink.format.suffix...)
	w.ends = append(w.ends, len(w.bodies))
	w.openRecords, w.openBytes = 0, 0
}

func (w *writer[T]) Full() bool { return len(w.ends) >= bufferBatches || len(w.bodies) >= bufferBytes }

func (w *writer[T]) Prepare(id weir.TxnID, _ bool) (Txn, bool, error) {
	w.finishBatch()
	txn := Txn{Job: w.start.Job, Sink: w.start.Sink, ContentType: w.sink.format.contentType}
	begin := 0
	for i, end := range w.ends {
		body := w.bodies[begin:end]
		txn.Batches = append(txn.Batches, Batch{w.key(id, i, body), body})
		begin = end
	}
	w.bodies = reuse.Buffer(w.bodies)
	w.ends = w.ends[:0]
	return txn, len(txn.Batches) > 0, nil
}

// key returns the idempotency key of a transaction's batch. The body counts too, since a copy of
// a checkpoint folder repeats transaction ids with other records, which an endpoint would drop.
// The key has the form of a version 4 UUID, as some endpoints demand.
func (w *writer[T]) key(id weir.TxnID, index int, body []byte) string {
	name := fmt.Appendf(nil, "%q %q %s %v %d %d %x", w.start.Job, w.start.Sink, id.Lineage, id.Checkpoint, id.Subtask, index, sha256.Sum256(body))
	return uuid.NewHash(sha256.New(), uuid.Nil, name, 4).String()
}

func (w *writer[T]) Close() error { return nil }
