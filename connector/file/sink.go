package file

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file/internal/compression"
	"github.com/weir/weir/connector/file/internal/format"
	"github.com/weir/weir/connector/file/internal/output"
	"github.com/weir/weir/restart"
)

const defaultMaxFileBytes = 256 << 20

// A Sink writes records to files named part-* in a folder of its own, which it
// creates with the first record. By default every checkpoint publishes what was
// written before it. A record that cannot be encoded goes to the sink's
// [weir.Outlet.DeadLetters], or else ends the job.
//
// Options change the sink and return it. One that is invalid fails the job as
// it starts.
type Sink[T any] struct {
	folder   output.Folder
	rolling  output.Rolling
	encoding format.Encoding[T]
	err      error // why T cannot be encoded
	// conflict says that two methods of compression have been asked for.
	conflict bool
}

// Txn is how a checkpoint stores files that await their commit. Its fields are
// not part of the API.
type Txn struct{ Parts []output.Part }

// JSONLinesSink writes each record as a line of JSON, by the rules of
// encoding/json, except that HTML is not escaped and invalid UTF-8 is an error.
func JSONLinesSink[T any](dir string) *Sink[T] { return newSink(dir, format.JSONEncoding[T](), nil) }

// CSVSink writes the struct T as rows, with a header in each file. Fields are
// as for [CSV], and times are written in RFC 3339. An empty string is written
// as "" and nil as nothing. What [CSV] would not read back is a bad record: NaN,
// an infinity or invalid UTF-8.
func CSVSink[T any](dir string) *Sink[T] {
	encoding, err := format.CSVEncoding[T](false)
	return newSink(dir, encoding, err)
}

// LinesSink writes each string as a line. One that holds a line break is an error.
func LinesSink(dir string) *Sink[string] { return newSink(dir, format.LinesEncoding(), nil) }

func newSink[T any](dir string, encoding format.Encoding[T], err error) *Sink[T] {
	rolling := output.Rolling{MaxBytes: defaultMaxFileBytes}
	return &Sink[T]{folder: output.Folder{Dir: dir}, rolling: rolling, encoding: encoding, err: err}
}

// ForSpreadsheet makes the files of a [CSVSink] safe to open in a spreadsheet. Text
// that starts like a formula, with = + - or @, gets an apostrophe in front, and a
// byte-order mark announces UTF-8. Numbers stay numbers. A program that reads the
// files sees the apostrophe.
func (s *Sink[T]) ForSpreadsheet() *Sink[T] {
	if s.encoding.Extension == ".csv" {
		s.encoding, s.err = format.CSVEncoding[T](true)
	} else if s.err == nil {
		s.err = errors.New("ForSpreadsheet applies only to a CSVSink")
	}
	return s
}

// Gzip compresses the files, whose names then end in .gz.
func (s *Sink[T]) Gzip() *Sink[T] { return s.compress(compression.Gzip) }

// Zstd compresses the files, whose names then end in .zst.
func (s *Sink[T]) Zstd() *Sink[T] { return s.compress(compression.Zstd) }

func (s *Sink[T]) compress(method *compression.Method) *Sink[T] {
	s.conflict = s.conflict || s.rolling.Compression != nil && s.rolling.Compression != method
	s.rolling.Compression = method
	return s
}

// RollSize ends a file with the record that brings it to the given size, or a compressed
// one at about that size. The default is 256 MiB.
func (s *Sink[T]) RollSize(bytes int64) *Sink[T] {
	s.rolling.MaxBytes = bytes
	return s
}

// RollAge keeps a file open, and hidden, across checkpoints until it has the
// given age. That makes for fewer files, and later output.
func (s *Sink[T]) RollAge(age time.Duration) *Sink[T] {
	s.rolling.Age = age
	return s
}

// Recover implements [weir.Sink].
func (s *Sink[T]) Recover(_ context.Context, start weir.Start, pending []weir.Txn[Txn]) error {
	err := s.err
	switch {
	case s.folder.Dir == "":
		err = errors.New("the path is empty")
	case s.conflict:
		err = errors.New("Gzip and Zstd exclude each other")
	case s.rolling.MaxBytes <= 0 || s.rolling.Age < 0:
		err = errors.New("RollSize must be positive, and RollAge not negative")
	}
	if err != nil {
		return restart.Permanent(fmt.Errorf("cannot write to %q: %w", s.folder.Dir, err))
	}
	return s.folder.Recover(outputStart(start), nil, outputTxns(pending))
}

// RecoverSubtasks implements [weir.SubtaskRecoverer].
func (s *Sink[T]) RecoverSubtasks(_ context.Context, start weir.Start, subtasks []int, pending []weir.Txn[Txn]) error {
	return s.folder.Recover(outputStart(start), subtasks, outputTxns(pending))
}

// Open implements [weir.Sink].
func (s *Sink[T]) Open(_ context.Context, start weir.Start, subtask int) (weir.Writer[T, Txn], error) {
	return writer[T]{output.NewWriter(s.folder, outputStart(start), subtask, s.rolling, s.encoding)}, nil
}

// Commit implements [weir.Sink].
func (s *Sink[T]) Commit(_ context.Context, txns []weir.Txn[Txn]) error {
	return s.folder.Commit(outputTxns(txns))
}

func outputStart(s weir.Start) output.Start {
	return output.Start{Job: s.Job, Sink: s.Sink, Lineage: s.Lineage, Ancestors: s.Ancestors, Epoch: s.Epoch, Resumed: s.Resumed, Rewound: s.Rewound}
}

func outputTxns(txns []weir.Txn[Txn]) []output.Txn {
	converted := make([]output.Txn, len(txns))
	for i, txn := range txns {
		converted[i] = output.Txn{Lineage: txn.ID.Lineage, Checkpoint: txn.ID.Checkpoint, Parts: txn.Value.Parts}
	}
	return converted
}

type writer[T any] struct{ *output.Writer[T] }

func (w writer[T]) Prepare(_ weir.TxnID, last bool) (Txn, bool, error) {
	parts, err := w.Writer.Prepare(last)
	return Txn{Parts: parts}, len(parts) > 0, err
}
