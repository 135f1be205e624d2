package output

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file/internal/compression"
	"github.com/weir/weir/connector/file/internal/format"
)

const flushBytes = 64 << 10

// Rolling says when a file is complete, and how its bytes are stored.
type Rolling struct {
	// MaxBytes completes a file with the record that reaches it.
	MaxBytes int64
	// Age keeps a younger file open at a checkpoint.
	Age time.Duration
	// Compression is nil for plain text.
	Compression *compression.Method
}

// extend returns the extension of a text once it is stored.
func (r Rolling) extend(extension string) string {
	if r.Compression == nil {
		return extension
	}
	return extension + r.Compression.Extension
}

// A Writer stages the text files of one subtask in a local folder without partitions.
type Writer[T any] struct {
	folder   disk
	start    Start
	subtask  int
	rolling  Rolling
	encoding format.Encoding[T]
	encode   func(T) error
	buf      bytes.Buffer
	// compressor is made with the first compressed file. inStream says that it has begun a stream in file.
	compressor compression.Writer
	inStream   bool

	created  int
	file     *os.File // nil between files
	part     Part     // describes file, without what is in buf
	opened   time.Time
	synced   int64
	complete []Part
	// unprepared names the files that no transaction knows of.
	unprepared []string
}

// NewWriter returns a writer, which touches nothing until it gets a record.
func NewWriter[T any](f Folder, start Start, subtask int, rolling Rolling, encoding format.Encoding[T]) *Writer[T] {
	w := &Writer[T]{folder: disk{f}, start: start, subtask: subtask, rolling: rolling, encoding: encoding}
	w.encode = encoding.NewEncoder(&w.buf)
	return w
}

// Write adds a record. After an error other than a [weir.BadRecord], the writer
// can only be closed.
func (w *Writer[T]) Write(v T) error {
	before := w.buf.Len()
	if w.file == nil {
		w.buf.Write(w.encoding.Header)
	}
	if err := w.encode(v); err != nil {
		w.buf.Truncate(before)
		return w.folder.badRecord(err)
	}
	// Only a good record starts a file, so that none is ever empty.
	if w.file == nil {
		if err := w.create(); err != nil {
			return err
		}
	}
	switch {
	case w.part.Size+int64(w.buf.Len()) >= w.rolling.MaxBytes:
		return w.roll()
	case w.buf.Len() >= flushBytes:
		return w.flush()
	}
	return nil
}

func (f Folder) badRecord(err error) error {
	return weir.BadRecord(fmt.Errorf("%s: cannot write a record: %w", f.Dir, err))
}

// Prepare makes all records durable, and returns the files that hold them.
func (w *Writer[T]) Prepare(closeAll bool) (txn Prepared, ok bool, _ error) {
	if w.file != nil && (closeAll || time.Since(w.opened) >= w.rolling.Age) {
		if err := w.roll(); err != nil {
			return txn, false, err
		}
	}
	parts := w.complete
	if w.file != nil {
		if err := w.sync(); err != nil {
			return txn, false, err
		}
		open := w.part
		open.Open = true
		parts = append(parts, open)
	}
	// So far a restart would write the records again. Once the checkpoint is complete, none would.
	for _, p := range parts {
		if _, err := os.Stat(w.folder.staged(p.Name)); err != nil {
			return txn, false, fmt.Errorf("an unfinished file has vanished: %w", err)
		}
	}
	if len(w.unprepared) > 0 {
		if err := w.folder.sync(w.folder.Dir); err != nil {
			return txn, false, err
		}
	}
	w.complete, w.unprepared = nil, nil
	return Prepared{Parts: parts}, len(parts) > 0, nil
}

// Close removes the files that were never prepared. An open file that was may
// have gained records since; Recover cuts those off.
func (w *Writer[T]) Close() (err error) {
	if w.file != nil {
		err = w.file.Close()
	}
	for _, name := range w.unprepared {
		err = errors.Join(err, os.Remove(w.folder.staged(name)))
	}
	w.file, w.unprepared = nil, nil
	return err
}

func (w *Writer[T]) create() error {
	if w.created == 0 {
		if err := w.folder.claim(w.start); err != nil {
			return err
		}
	}
	name := partName(w.start, w.subtask, w.created, w.rolling.extend(w.encoding.Extension))
	dir, err := w.folder.location()
	if err != nil {
		return err
	}
	err = w.folder.change(func() (err error) {
		w.file, err = os.OpenFile(w.folder.staged(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		return err
	})
	if err != nil {
		return err
	}
	w.created++
	w.part, w.opened, w.synced = Part{Name: name, Dir: dir}, time.Now(), 0
	w.unprepared = append(w.unprepared, name)
	return nil
}

// flush moves the buffered records to the file, or on their way there.
func (w *Writer[T]) flush() error {
	return w.folder.change(func() error {
		var out io.Writer = counted{w.file, &w.part.Size}
		if w.rolling.Compression != nil && w.buf.Len() > 0 {
			if err := w.beginStream(out); err != nil {
				return err
			}
			out = w.compressor
		}
		_, err := w.buf.WriteTo(out)
		return err
	})
}

// beginStream has the compressor write to out, unless it does already.
func (w *Writer[T]) beginStream(out io.Writer) error {
	if w.compressor == nil {
		compressor, err := w.rolling.Compression.NewWriter()
		if err != nil {
			return err
		}
		w.compressor = compressor
	}
	if !w.inStream {
		w.compressor.Reset(out)
		w.inStream = true
	}
	return nil
}

// counted adds the bytes that it writes to a size.
type counted struct {
	out  io.Writer
	size *int64
}

func (c counted) Write(p []byte) (int, error) {
	n, err := c.out.Write(p)
	*c.size += int64(n)
	return n, err
}

// sync ends the compressed stream, so that the file is whole, and makes the file durable.
func (w *Writer[T]) sync() error {
	if err := w.flush(); err != nil {
		return err
	}
	if w.inStream {
		w.inStream = false
		if err := w.folder.change(w.compressor.Close); err != nil {
			return err
		}
	}
	if w.synced == w.part.Size {
		return nil
	}
	w.synced = w.part.Size
	return w.folder.change(w.file.Sync)
}

func (w *Writer[T]) roll() error {
	if err := w.sync(); err != nil {
		return err
	}
	file := w.file
	w.file = nil
	w.complete = append(w.complete, w.part)
	return file.Close()
}
