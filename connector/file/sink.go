package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file/internal/compression"
	"github.com/weir/weir/connector/file/internal/format"
	"github.com/weir/weir/connector/file/internal/output"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

const (
	defaultMaxFileBytes = 256 << 20
	// These are the defaults where small files are costly: in a bulk format, and in a bucket.
	lakeMaxFileBytes = 128 << 20
	lakeAge          = 10 * time.Minute
)

// A Sink writes records to files named part-* in a folder of its own, which it creates
// with the first record, or when the job is restored. The folder may be a URL such as
// s3://bucket/prefix, whose scheme the job must have in [weir.Config.Schemes]. A record that
// cannot be encoded goes to the sink's [weir.Outlet.DeadLetters], or else ends the job.
//
// With text in a local folder, every checkpoint publishes what was written before it. All
// other sinks gather large files; see [Sink.RollAge].
//
// Options change the sink and return it. One that is invalid fails the job as
// it starts.
type Sink[T any] struct {
	sinkSettings
	encoding format.Encoding[T]
	levels   []output.Level[T]
}

// sinkSettings are the part of a sink that does not depend on its records' type.
type sinkSettings struct {
	dir     string
	rolling output.Rolling
	// bulk is nil for text.
	bulk converter
	// err is why the options or the type of the records are invalid.
	err error
}

// Txn is how a checkpoint stores files that await their commit. Its fields are
// not part of the API.
type Txn output.Prepared

// JSONLinesSink writes each record as a line of JSON, by the rules of
// encoding/json, except that HTML is not escaped and invalid UTF-8 is an error.
func JSONLinesSink[T any](dir string) *Sink[T] { return newSink(dir, format.JSONEncoding[T](), nil) }

// CSVSink writes the struct T as rows, with a header in each file. Fields are
// as for [CSV], and times are written in RFC 3339. An empty string is written
// as "" and nil as nothing. What [CSV] would not read back is a bad record: NaN,
// an infinity, invalid UTF-8, or a nil *string in the only column.
func CSVSink[T any](dir string) *Sink[T] {
	encoding, err := format.CSVEncoding[T](false)
	return newSink(dir, encoding, err)
}

// LinesSink writes each string as a line. One that holds a line break is an error.
func LinesSink(dir string) *Sink[string] { return newSink(dir, format.LinesEncoding(), nil) }

func newSink[T any](dir string, encoding format.Encoding[T], err error) *Sink[T] {
	s := &Sink[T]{sinkSettings: sinkSettings{dir: dir, err: err}, encoding: encoding}
	s.rolling = output.Rolling{MaxBytes: defaultMaxFileBytes}
	if storage.IsURL(dir) {
		s.rolling = lakeRolling
	}
	return s
}

var lakeRolling = output.Rolling{MaxBytes: lakeMaxFileBytes, Age: lakeAge}

// refuse notes a mistake in the options, unless there has been one.
func (s *sinkSettings) refuse(err error) { s.err = cmp.Or(s.err, err) }

// ForSpreadsheet makes the files of a [CSVSink] safe to open in a spreadsheet. Text
// that starts like a formula, with = + - or @, gets an apostrophe in front, and a
// byte-order mark announces UTF-8. Numbers stay numbers. A program that reads the
// files sees the apostrophe.
func (s *Sink[T]) ForSpreadsheet() *Sink[T] {
	if s.encoding.Extension != ".csv" {
		s.refuse(errors.New("ForSpreadsheet applies only to a CSVSink"))
		return s
	}
	var err error
	s.encoding, err = format.CSVEncoding[T](true)
	s.refuse(err)
	return s
}

// Gzip compresses the files. The names of text files then end in .gz.
func (s *Sink[T]) Gzip() *Sink[T] {
	s.compress(compression.Gzip)
	return s
}

// Zstd compresses the files. The names of text files then end in .zst.
func (s *Sink[T]) Zstd() *Sink[T] {
	s.compress(compression.Zstd)
	return s
}

func (s *sinkSettings) compress(method *compression.Method) {
	if s.rolling.Compression != nil && s.rolling.Compression != method {
		s.refuse(errors.New("Gzip and Zstd exclude each other"))
	}
	s.rolling.Compression = method
}

// RollSize ends a file with the record that brings it to the given size, or a compressed
// one at about that size. The default is 256 MiB for text in a local folder, and else 128 MiB.
func (s *Sink[T]) RollSize(bytes int64) *Sink[T] {
	s.rolling.MaxBytes = bytes
	return s
}

// RollAge keeps a file open, and hidden, across checkpoints until it has the
// given age. That makes for fewer files, and later output. The default is zero for text
// in a local folder, and else ten minutes.
func (s *Sink[T]) RollAge(age time.Duration) *Sink[T] {
	s.rolling.Age = age
	return s
}

// folder returns the sink's, or the reason why it cannot be written to.
func (s *sinkSettings) folder(ctx context.Context) (output.Folder, error) {
	f, err := output.Open(ctx, s.dir, s.outputBulk())
	if err != nil {
		return f, err // It does not repeat the URL, which may have a secret in it.
	}
	switch err = s.err; {
	case s.dir == "":
		err = errors.New("the path is empty")
	case s.rolling.MaxBytes <= 0 || s.rolling.Age < 0:
		err = errors.New("RollSize must be positive, and RollAge not negative")
	}
	if err != nil {
		return f, restart.Permanent(fmt.Errorf("cannot write to %q: %w", s.dir, err))
	}
	return f, nil
}

// Recover implements [weir.Sink].
func (s *Sink[T]) Recover(ctx context.Context, start weir.Start, pending []weir.Txn[Txn]) error {
	return s.recover(ctx, start, nil, pending)
}

// RecoverSubtasks implements [weir.SubtaskRecoverer].
func (s *Sink[T]) RecoverSubtasks(ctx context.Context, start weir.Start, subtasks []int, pending []weir.Txn[Txn]) error {
	return s.recover(ctx, start, subtasks, pending)
}

func (s *sinkSettings) recover(ctx context.Context, start weir.Start, subtasks []int, pending []weir.Txn[Txn]) error {
	f, err := s.folder(ctx)
	if err != nil {
		return err
	}
	return f.Recover(outputStart(start), subtasks, outputTxns(pending))
}

// Open implements [weir.Sink].
func (s *Sink[T]) Open(ctx context.Context, start weir.Start, subtask int) (weir.Writer[T, Txn], error) {
	f, err := s.folder(ctx)
	if err != nil {
		return nil, err
	}
	if s.bulk == nil && len(s.levels) == 0 && !storage.IsURL(s.dir) {
		return &writer[T]{files: output.NewWriter(f, outputStart(start), subtask, s.rolling, s.encoding)}, nil
	}
	return &writer[T]{files: output.NewSpooler(f, outputStart(start), subtask, s.rolling, output.DefaultLimits, s.encoding, s.levels)}, nil
}

// Commit implements [weir.Sink].
func (s *Sink[T]) Commit(ctx context.Context, txns []weir.Txn[Txn]) error {
	f, err := s.folder(ctx)
	if err != nil {
		return err
	}
	return f.Commit(outputTxns(txns))
}

func outputStart(s weir.Start) output.Start {
	return output.Start{Job: s.Job, Sink: s.Sink, Lineage: s.Lineage, Ancestors: s.Ancestors, Epoch: s.Epoch, Resumed: s.Resumed, Rewound: s.Rewound}
}

func outputTxns(txns []weir.Txn[Txn]) []output.Txn {
	converted := make([]output.Txn, len(txns))
	for i, txn := range txns {
		converted[i] = output.Txn{Lineage: txn.ID.Lineage, Checkpoint: txn.ID.Checkpoint, Subtask: txn.ID.Subtask, Prepared: output.Prepared(txn.Value)}
	}
	return converted
}

// A writer adapts an [output.Writer] or an [output.Spooler]. It does not embed that, since each job
// would then compile a wrapper for every method, exported or not.
type writer[T any] struct {
	files interface {
		Write(T) error
		Prepare(closeAll bool) (output.Prepared, bool, error)
		Close() error
	}
	// saving says that the next transaction is for a savepoint, and so must leave no file open.
	saving bool
}

func (w *writer[T]) Write(v T) error { return w.files.Write(v) }
func (w *writer[T]) Close() error    { return w.files.Close() }

// Savepoint implements [weir.SavepointListener].
func (w *writer[T]) Savepoint() { w.saving = true }

// Watermark implements [weir.WatermarkListener].
func (w *writer[T]) Watermark(t time.Time) {
	if listener, ok := w.files.(weir.WatermarkListener); ok {
		listener.Watermark(t)
	}
}

func (w *writer[T]) Prepare(_ weir.TxnID, last bool) (Txn, bool, error) {
	prepared, ok, err := w.files.Prepare(last || w.saving)
	w.saving = false
	return Txn(prepared), ok, err
}
