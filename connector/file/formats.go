package file

import "github.com/weir/weir/connector/file/internal/format"

// CSV reads delimited files with a header into the struct T. A field takes the
// column that its csv tag or else its name spells, ignoring case, spaces,
// hyphens and underscores; the tag "-" leaves it out.
//
// Fields may be strings, numbers, bools, [time.Time], [time.Duration] and
// [encoding.TextUnmarshaler]s, or pointers to those, which are nil for an empty
// cell; to a *string, "" in quotes is a value. The fields of embedded structs count as T's own.
func CSV[T any](path string) *Source[T] { return newSource(path, format.CSV[T]) }

// JSONLines reads a T from each line or, if a file holds an array of objects, from
// each of those. It follows the rules of encoding/json, except that invalid UTF-8 makes
// a bad row, times follow [Source.TimeFormat], 12 may be written as 12.0 or "12", and an
// integer beyond 2^53 is an exact [encoding/json.Number] in a field of type any.
func JSONLines[T any](path string) *Source[T] { return newSource(path, format.JSONLines[T]) }

// Lines reads every line of text, blank ones too, without its line break.
func Lines(path string) *Source[string] { return newSource(path, format.Lines) }

// MaxRecord sets the size at which a record ends the job. The default is 16 MiB.
func (s *Source[T]) MaxRecord(bytes int) *Source[T] {
	s.config.MaxRecordBytes = bytes
	return s
}

// TimeFormat says how times are written: as a pattern such as "DD/MM/YYYY HH:mm"
// or one from Java or Spark, a strftime format, a Go layout, "unix", "unixms",
// "unixus" or "unixns". With the default, "", dates must start with their year.
// A time without a zone is in UTC. One with only an abbreviation such as EST is refused.
func (s *Source[T]) TimeFormat(format string) *Source[T] {
	s.options.TimeFormat = format
	return s
}

// Delimiter sets the character between cells. By default it is the comma,
// semicolon, tab or bar under which the header has the wanted columns.
func (s *Source[T]) Delimiter(r rune) *Source[T] {
	s.options.Delimiter = r
	return s
}

// DecimalComma says that numbers are written like 12,5 and not like 12.5.
func (s *Source[T]) DecimalComma() *Source[T] {
	s.options.DecimalComma = true
	return s
}
