// Package codec says which Go types a job can store, and how: as msgpack, with a schema by
// which stored bytes are checked against a later version of the program.
//
// A type either comes back exactly as it went in or is refused when the job is built, before
// any value is at stake. Only the value of an any is checked later, when it is stored. [Versioned]
// stores a type that would be refused, [Migrate] converts one that has changed, and [For] tries
// one out.
//
// # The bytes
//
// Any msgpack reader can read them. Field names are in the schema only.
//
//	Go                  msgpack
//	integer             the shortest form of the value, whatever the Go width
//	float               a float of the same width, bit for bit
//	complex             [real, imaginary]
//	bool, string        the same
//	[]byte, [N]byte     bin, even if the type has a marshaler
//	slice, array        array
//	struct              array of the fields in order; an embedded struct is one field
//	map                 map, sorted by encoded key
//	pointer             the value, or [value] if that could itself be nil
//	time.Time in UTC    timestamp
//	other time.Time     [timestamp, seconds east of UTC, zone name, zone has rules]
//	any                 the value that it holds; see below
//	marshaler           bin, or str for text
//	Custom              [version, bin]
//
// A nil slice, map or pointer is nil, and so differs from an empty one. Blank
// fields and fields tagged `codec:"-"` are left out, and decode as zero.
//
// # Values of type any
//
// An any may hold what decoding JSON gives: nil, a bool, a float64, a string, a json.Number, or
// an []any or map[string]any of these. Any other type, even an int, is an error that names its
// place and that no restart is tried for. Custom codecs do not apply to what an any holds.
//
// Inside an any, a json.Number is msgpack extension 1 with its text. A nil []any is extension 2
// and a nil map[string]any is extension 3, both empty.
//
// # Marshalers and custom codecs
//
// A type that has both halves of the binary, text or gob marshaling interfaces
// is stored through the first such pair, and is as exact as that pair is. Its
// package path and name identify it in the schema. A struct that embeds such a
// type is stored field by field, because the inherited methods would drop its
// other fields.
//
// Unexported fields, interfaces with methods, channels and functions are refused, as are
// map keys that would not equal their decoded copies, such as pointers, times and any.
// [Versioned] stores any type by functions of your own, and package codec/proto
// stores protocol buffers.
//
// # What is not kept
//
// Values are trees: two pointers to one object decode as two objects. A cycle,
// a chain of more than 10,000 pointers, slices and maps, or a value that takes
// more than 1 GiB as bytes, is an error. A time loses its monotonic clock reading.
// If the decoding machine lacks its zone, or gives that zone another offset at that
// instant, it comes back in a fixed zone of the same name and offset.
package codec
