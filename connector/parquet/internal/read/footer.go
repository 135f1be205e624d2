// Package read makes structs of the rows of Parquet files.
//
// The library parses footers and decodes pages. This package puts rows together from their columns, since
// the library's own readers round and truncate in silence where types differ. It also checks every size that
// the library would allocate by, and turns its panics into errors.
package read

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/connector/internal/cell"
	"github.com/weir/weir/connector/internal/objects"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

const (
	magic = "PAR1"
	// trailerSize is that of the footer's length and the magic, with which a file ends.
	trailerSize = 8
	// usualFooter is read with the trailer, which mostly spares a second request.
	usualFooter    = 64 << 10
	maxFooterBytes = 64 << 20
)

// A Footer is the schema of a file and the list of its row groups. Goroutines may share it.
type Footer struct {
	// Of is the file that it was read from.
	Of storage.Object
	// Sum tells the file from others.
	Sum  string
	file *parquet.File
}

func permanentf(format string, args ...any) error {
	return restart.Permanent(fmt.Errorf(format, args...))
}

// guarded calls the library, which may panic on a damaged file.
func guarded(call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%v", value)
		}
	}()
	return call()
}

// ReadFooter reads the end of a file.
func ReadFooter(f *objects.File) (*Footer, error) {
	tail, err := readTail(f, usualFooter)
	if err != nil {
		return nil, err
	}
	if len(tail) < len(magic)+trailerSize || !bytes.HasSuffix(tail, []byte(magic)) {
		return nil, explainEnd(f, tail)
	}
	size := int64(binary.LittleEndian.Uint32(tail[len(tail)-trailerSize:])) + trailerSize
	switch {
	case size > f.Size:
		return nil, permanentf("the file is damaged: its footer claims %d bytes", size)
	case size > maxFooterBytes:
		return nil, permanentf("its footer has %d bytes, more than the limit of %d", size, maxFooterBytes)
	case size > int64(len(tail)):
		tail, err = readTail(f, size)
		if err != nil {
			return nil, err
		}
	}
	// The sum covers all that has been read, since small files with other rows may have equal footers.
	footer := &Footer{Of: f.Object, Sum: strconv.FormatUint(xxh3.Hash(tail), 36)}
	tail = tail[int64(len(tail))-size:]
	err = guarded(func() (err error) {
		// The reader has only the tail, at its place in the file. Pages are read through others.
		onlyTail := shifted{bytes.NewReader(tail), f.Size - size}
		footer.file, err = parquet.OpenFile(onlyTail, f.Size,
			parquet.SkipMagicBytes(true), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.FileCompressionCodecs(codecs...))
		return err
	})
	if err == nil {
		err = footer.checkCounts()
	}
	if err != nil {
		return nil, permanentf("the file's footer is damaged: %.300v", err)
	}
	return footer, nil
}

func readTail(f *objects.File, size int64) ([]byte, error) {
	tail := make([]byte, min(size, f.Size))
	_, err := f.ReadAt(tail, f.Size-int64(len(tail)))
	return tail, err
}

// shifted reads bytes that start at an offset.
type shifted struct {
	bytes io.ReaderAt
	start int64
}

func (s shifted) ReadAt(p []byte, offset int64) (int, error) {
	return s.bytes.ReadAt(p, offset-s.start)
}

// explainEnd says why a file does not end as it should.
func explainEnd(f *objects.File, tail []byte) error {
	head := make([]byte, min(int64(len(magic)), f.Size))
	switch _, err := f.ReadAt(head, 0); {
	case err != nil:
		return err
	case bytes.HasSuffix(tail, []byte("PARE")):
		return permanentf("the file is encrypted")
	case !strings.HasPrefix(magic, string(head)):
		return permanentf("it is not a Parquet file; choose a glob that leaves it out")
	}
	return objects.ErrUnfinished
}

// checkCounts finds a row group that would be passed over as empty, or is missing.
func (f *Footer) checkCounts() error {
	rest := f.file.NumRows()
	for _, g := range f.file.RowGroups() {
		if g.NumRows() < 0 {
			return errors.New("a row group has a negative number of rows")
		}
		rest -= g.NumRows()
	}
	// Some old writers leave the file's own count at zero.
	if rest != 0 && f.file.NumRows() != 0 {
		return fmt.Errorf("it claims %d rows, but its row groups have %d", f.file.NumRows(), f.file.NumRows()-rest)
	}
	return nil
}

// Groups yields the numbers of the row groups that have rows.
func (f *Footer) Groups() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, g := range f.file.RowGroups() {
			if g.NumRows() > 0 && !yield(i) {
				return
			}
		}
	}
}

func (f *Footer) chunk(group int, c *parquet.Column) *parquet.FileColumnChunk {
	return f.file.RowGroups()[group].ColumnChunks()[c.Index()].(*parquet.FileColumnChunk)
}

// A Range is what a row group's statistics say of a column. Times are in Unix milliseconds.
type Range struct {
	Min, Max        int64
	Known, AreTimes bool
}

// Range returns that of a top-level column of signed integers or of times.
func (f *Footer) Range(group int, column string) (r Range, _ error) {
	c, err := findColumn(f.file.Root(), column)
	if err != nil {
		return r, err
	} else if c == nil {
		return r, missingColumn(f.file.Root(), column, "")
	}
	if !c.Leaf() || c.Repeated() {
		return r, permanentf("column %q is a struct or a list, so it has no statistics of its own", column)
	}
	t := typeOf(c)
	r.AreTimes = t.isTime()
	if !r.AreTimes && t.class != signed {
		return r, permanentf("column %q is %v, so its statistics are of no use", column, t)
	}
	// The statistics of INT96 have no defined order.
	if t.class == int96 {
		return r, nil
	}
	err = guarded(func() error {
		least, most, known := f.chunk(group, c).Bounds()
		switch r.Known = known; {
		case known && r.AreTimes:
			r.Min, r.Max = t.time(&least).UnixMilli(), t.time(&most).UnixMilli()
		case known:
			r.Min, r.Max = t.int(&least), t.int(&most)
		}
		return nil
	})
	return r, restart.Permanent(err)
}

// findColumn returns the child of a group that a name spells, or nil. An exact match goes first.
func findColumn(group *parquet.Column, name string) (*parquet.Column, error) {
	for _, same := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold, cell.SameColumn} {
		var found *parquet.Column
		for _, c := range group.Columns() {
			if !same(c.Name(), name) {
				continue
			}
			if found != nil {
				return nil, permanentf("the columns %q and %q both match %q", pathOf(found), pathOf(c), name)
			}
			found = c
		}
		if found != nil {
			return found, nil
		}
	}
	return nil, nil
}

func missingColumn(group *parquet.Column, name, advice string) error {
	var names []string
	for _, c := range group.Columns() {
		names = append(names, strconv.Quote(c.Name()))
	}
	if parent := pathOf(group); parent != "" {
		name = parent + "." + name
	}
	return permanentf("no column %q%s; the columns are %.1000s", name, advice, strings.Join(names, ", "))
}

func pathOf(c *parquet.Column) string { return strings.Join(c.Path(), ".") }
