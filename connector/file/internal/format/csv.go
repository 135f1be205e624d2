package format

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"

	"github.com/weir/weir/connector/file/internal/scan"
	"github.com/weir/weir/connector/internal/partition"
)

// CSV is the format of delimited files whose columns are the fields of T.
func CSV[T any](options Options) (Format[T], error) {
	fields, err := structFields(reflect.TypeFor[T](), true)
	if err != nil {
		return Format[T]{}, err
	}
	allPointers := !slices.ContainsFunc(fields, func(f structField) bool { return !f.pointer })
	style, err := options.style()
	return Format[T]{
		Reads: anyName,
		Open: func(f File) (Decoder[T], error) {
			return openCSV(f, newRow(columnNames(fields), style), structConverter[T](fields), allPointers)
		},
	}, err
}

// openCSV returns a decoder of the rows below the header. allPointers says that a
// record may lack every value.
func openCSV[T any](f File, row *Row, convert func(*Row) (T, error), allPointers bool) (Decoder[T], error) {
	ofFolders := partitionFields(f, row.columns)
	copy(row.fields, ofFolders)
	needed := slices.DeleteFunc(slices.Clone(row.columns), func(column string) bool {
		_, isPartition := partition.Lookup(f.Partition, column)
		return isPartition
	})
	if len(needed) == 0 {
		needed = row.columns
	}
	h, err := findHeader(f, needed, row.style.comma)
	if err != nil {
		return Decoder[T]{}, err
	}
	places, err := h.locate(row.columns, ofFolders)
	if err != nil {
		return Decoder[T]{}, err
	}
	// Spreadsheets pad the header with columns that have no name. Rows may lack those.
	minCells := len(h.names)
	for minCells > slices.Max(places)+1 && h.names[minCells-1] == "" {
		minCells--
	}
	splitter := &scan.Splitter{Comma: h.comma, Padded: h.padded, LineBreak: h.lineBreak}
	row.quoted = func(i int) bool { return places[i] >= 0 && splitter.Quoted(places[i]) }
	decode := func(record []byte, v *T) error {
		cells, count, err := splitter.Split(record, len(h.names))
		switch {
		case err != nil && count < len(h.names):
			return fmt.Errorf("column %s: %w: %s", quote([]byte(h.names[count])), err, quote(record))
		case err != nil:
			return fmt.Errorf("%w: %s", err, quote(record))
		case count > len(h.names):
			return fmt.Errorf("the row has %d cells and the header %d; a value that holds %q must be quoted: %s",
				count, len(h.names), h.comma, quote(record))
		case count < minCells:
			return fmt.Errorf("the row ends before column %s, with %d of %d cells: %s",
				quote([]byte(h.names[count])), count, minCells, quote(record))
		}
		for i, place := range places {
			if place >= 0 {
				f := &row.fields[i]
				f.text, f.kind = cells[place], plain
			}
		}
		return build(row, convert, v)
	}
	unreadable := func(record []byte) bool { return decode(record, new(T)) != nil }
	blank := func(record []byte) bool {
		if !blankRow(splitter, record) {
			// Files that were joined have a header each. But a list of words may well have its own heading in it.
			return repeats(record, h.text) && (len(h.names) > 1 || unreadable(record))
		}
		// Spreadsheets leave rows of bare delimiters behind, but a program may write a record
		// whose values are all empty. It shows that by quoting them, unless they are all nil.
		meant := bytes.IndexByte(record, '"') >= 0 || allPointers && bytes.IndexByte(record, h.comma) >= 0
		return !meant || unreadable(record)
	}
	return Decoder[T]{Body: h.end, Comma: h.comma, Blank: blank, Decode: decode}, nil
}

// blankRow reports whether all cells of record are blank.
func blankRow(splitter *scan.Splitter, record []byte) bool {
	for _, c := range record {
		if c != splitter.Comma && c != ' ' && c != '\t' && c != '\r' && c != '"' {
			return false
		}
	}
	cells, count, err := splitter.Split(record, maxColumns)
	return err == nil && count == len(cells) && !slices.ContainsFunc(cells, func(cell []byte) bool { return !isBlank(cell) })
}
