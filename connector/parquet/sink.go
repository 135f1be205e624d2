package parquet

import (
	"bytes"
	"io"
	"iter"
	"reflect"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/connector/parquet/internal/write"
)

// Sink writes the struct T to files named part-*.parquet in a folder, which may be a URL such as
// s3://bucket/prefix. It has all that a [file.Sink] has, partitions included.
//
// A file is published once it has about 128 MiB or is ten minutes old. Until then its records are safe
// in a spool. Pages are compressed with Snappy, unless the sink is given Gzip or Zstd.
func Sink[T any](dir string) *file.Sink[T] {
	schema, err := write.NewSchema(reflect.TypeFor[T]())
	return file.BulkSink(dir, bulkFormat[T]{schema, err})
}

// To writes a stream to a [Sink]. Unlike [weir.To], it needs no type argument.
func To[T any](s weir.Stream[T], name, dir string) file.Target[T] {
	sink := Sink[T](dir)
	return file.Target[T]{Sink: sink, Outlet: weir.To(s, name, sink)}
}

// bulkFormat implements [file.BulkFormat].
type bulkFormat[T any] struct {
	schema *write.Schema
	err    error
}

func (bulkFormat[T]) Extension() string { return ".parquet" }

func (f bulkFormat[T]) Header() ([]byte, error) {
	if f.err != nil {
		return nil, f.err
	}
	return f.schema.Header()
}

func (f bulkFormat[T]) NewEncoder(buf *bytes.Buffer) func(T) error {
	record := new(T)
	encode := f.schema.NewEncoder(buf, reflect.ValueOf(record).Elem())
	return func(v T) error {
		*record = v
		return encode()
	}
}

func (bulkFormat[T]) Convert(w io.Writer, header []byte, compression string, runs iter.Seq2[[]byte, error]) error {
	return write.Convert(w, header, compression, runs)
}
