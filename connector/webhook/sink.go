package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/internal/jsonrules"
	"github.com/weir/weir/restart"
)

// A Sink posts records of type T as JSON, by the rules of encoding/json, except that HTML is not
// escaped and invalid UTF-8 is an error.
//
// Options change the sink and return it. One that is invalid fails the job as it starts.
type Sink[T any] struct {
	endpoint     endpoint
	format       format
	batchRecords int
	batchBytes   int
	progress     progress
	// err says why the sink cannot work.
	err error
}

// Txn is how a checkpoint stores the batches that await their commit. Its fields are not part
// of the API.
type Txn struct {
	// Job and Sink tell apart the uses of one [Sink].
	Job, Sink string
	// ContentType is that of the bodies, whatever has become of the sink since.
	ContentType string
	Batches     []Batch
}

// A Batch is what one request carries.
type Batch struct {
	// Key is the value of the Idempotency-Key header.
	Key  string
	Body []byte
}

// A Refusal is a batch that the endpoint has answered with a status given to [Sink.Divert].
type Refusal struct {
	Batch
	Status int
	// Response is the first 64 KiB of the answer's body.
	Response []byte
}

// JSON posts each batch as a JSON array. A user and a password in the URL are sent as basic
// authentication.
func JSON[T any](url string) *Sink[T] { return newSink[T](url, arrayFormat, 500) }

// JSONLines is like [JSON], but posts a line for each record, as application/x-ndjson.
func JSONLines[T any](url string) *Sink[T] { return newSink[T](url, linesFormat, 500) }

// JSONEach is like [JSON], but posts each record by itself, with no array around it.
func JSONEach[T any](url string) *Sink[T] { return newSink[T](url, singleFormat, 1) }

func newSink[T any](url string, f format, batchRecords int) *Sink[T] {
	s := &Sink[T]{format: f, batchRecords: batchRecords, batchBytes: 1 << 20}
	s.endpoint, s.err = newEndpoint(url)
	return s
}

// Header adds a header to every request. Its value reaches no error, log or checkpoint.
func (s *Sink[T]) Header(name, value string) *Sink[T] {
	s.err = errors.Join(s.err, s.endpoint.addHeader(name, value))
	return s
}

// BatchSize sets the most records in one request. The default is 500.
func (s *Sink[T]) BatchSize(records int) *Sink[T] {
	s.require(records > 0, "BatchSize is %d; it must be positive", records)
	s.require(s.format != singleFormat || records == 1, "JSONEach sends no batches; use JSON or JSONLines with BatchSize")
	s.batchRecords = records
	return s
}

// BatchBytes sets the size of the largest body. A record that does not fit one by itself is a
// [weir.BadRecord]. The default is 1 MiB.
func (s *Sink[T]) BatchBytes(size int) *Sink[T] {
	s.require(size > 0, "BatchBytes is %d; it must be positive", size)
	s.batchBytes = size
	return s
}

// Timeout bounds one request, from the dial to the end of the answer. The default is 30s.
func (s *Sink[T]) Timeout(d time.Duration) *Sink[T] {
	s.require(d > 0, "Timeout is %v; it must be positive", d)
	s.endpoint.timeout = d
	return s
}

// Transport has requests go through t, which can add a client certificate, a token that expires
// or a signature. The sink does not close t's connections.
func (s *Sink[T]) Transport(t http.RoundTripper) *Sink[T] {
	s.require(t != nil, "Transport is nil")
	s.endpoint.transport = t
	return s
}

// Divert hands f each batch that the endpoint answers with one of the statuses, and goes on with
// the next once f has returned nil. After an error from f the job restarts, and the batch is
// sent again. f may keep the refusal, and may see a batch more than once.
//
// Without this option a batch that is refused for good ends the job. It can be added then, and
// applies to the batches that wait in the checkpoint.
func (s *Sink[T]) Divert(f func(ctx context.Context, r Refusal) error, statuses ...int) *Sink[T] {
	s.require(f != nil && len(statuses) > 0, "Divert needs a function and at least one status")
	for _, status := range statuses {
		s.require(300 <= status && status <= 999, "Divert has the status %d, which is no refusal", status)
		s.endpoint.diverts[status] = f
	}
	return s
}

func (s *Sink[T]) require(ok bool, format string, args ...any) {
	if !ok {
		s.err = errors.Join(s.err, fmt.Errorf(format, args...))
	}
}

// Recover implements [weir.Sink]. It sends what this value has not delivered itself.
func (s *Sink[T]) Recover(ctx context.Context, _ weir.Start, pending []weir.Txn[Txn]) error {
	return s.deliver(ctx, pending)
}

// RecoverSubtasks implements [weir.SubtaskRecoverer]. Writers leave nothing to discard.
func (s *Sink[T]) RecoverSubtasks(ctx context.Context, _ weir.Start, _ []int, pending []weir.Txn[Txn]) error {
	return s.deliver(ctx, pending)
}

// Commit implements [weir.Sink].
func (s *Sink[T]) Commit(ctx context.Context, txns []weir.Txn[Txn]) error {
	s.progress.forgetBefore(txns)
	return s.deliver(ctx, txns)
}

// deliver sends the batches that are still due, one after the other.
func (s *Sink[T]) deliver(ctx context.Context, txns []weir.Txn[Txn]) error {
	if s.err != nil {
		return restart.Permanent(s.err)
	}
	sender := newSender(&s.endpoint, &s.progress)
	defer sender.close()
	total := 0
	for _, txn := range txns {
		total += len(txn.Value.Batches)
	}
	position := 0
	for _, txn := range txns {
		for _, batch := range txn.Value.Batches {
			position++
			if s.progress.isDone(batch) {
				continue
			}
			// The job reuses the body's memory, and a transport may read it after it has returned.
			batch.Body = slices.Clone(batch.Body)
			if err := sender.send(ctx, txn.Value.ContentType, batch); err != nil {
				return fmt.Errorf("post batch %d of %d (key %s) to %s: %w", position, total, batch.Key, s.endpoint.url.Host, err)
			}
			s.progress.markDone(txn.Value, batch)
		}
	}
	return nil
}

// Open implements [weir.Sink].
func (s *Sink[T]) Open(_ context.Context, start weir.Start, _ int) (weir.Writer[T, Txn], error) {
	if s.err != nil {
		return nil, restart.Permanent(s.err)
	}
	return &writer[T]{sink: s, start: start, options: jsonrules.For[T]()}, nil
}
