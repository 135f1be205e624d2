package codec

import "github.com/weir/weir/internal/codec"

// A Custom replaces the built-in coding of a type wherever that type occurs. Make one
// with [Versioned] or with package codec/proto, and put it into weir.Config.Codecs.
type Custom = codec.Custom

// Versioned stores values of type T by the given functions.
//
// The name stands for T in schemas and must stay the same when T is renamed or
// moved. Each value is stored with the version that wrote it, and decode is
// told which that was, so raising the version needs no rewrite of stored data.
// A value from a version above the current one is an error.
//
// encode appends to dst and returns the result, and must not change v. Both functions must be
// safe for concurrent use. If T can be nil, nil is stored without calling them.
func Versioned[T any](
	name string,
	version int,
	encode func(dst []byte, v T) ([]byte, error),
	decode func(src []byte, version int) (T, error),
) Custom {
	return codec.Versioned(name, version, encode, decode)
}

// A Migration turns stored values of a former type into those of today's. Make one with
// [Migrate], and pass it to weir.Stream.Migrate.
type Migration = codec.Migration

// Migrate returns a migration. It applies wherever a New is wanted, also inside
// another type, and what is stored is exactly an Old, even if it could be read as
// a New. Failing that, it applies where what is stored can be read as an Old, by
// widening numbers, but not as a New.
//
// Stored types are compared by their form, and not by their Go names. So Old and New
// must differ in form, or a job that is given the migration reports a mistake.
func Migrate[Old, New any](f func(Old) (New, error)) Migration { return codec.Migrate(f) }

// A Codec encodes and decodes values of type T as a job does. It is safe for concurrent use.
type Codec[T any] struct{ plan *codec.Codec[T] }

// For compiles a codec for T. If T cannot round-trip exactly, the error names the field
// at fault and what to do about it.
func For[T any](custom ...Custom) (*Codec[T], error) {
	plan, err := codec.For[T](custom...)
	if err != nil {
		return nil, err
	}
	return &Codec[T]{plan}, nil
}

// Append appends the encoding of v to dst. On error it returns dst as it was.
func (c *Codec[T]) Append(dst []byte, v T) ([]byte, error) { return c.plan.Append(dst, &v) }

// Decode returns the one value that src holds. The result shares no memory with src.
func (c *Codec[T]) Decode(src []byte) (v T, err error) {
	err = c.plan.Decode(src, &v)
	return v, err
}

// String returns the stored form of T, as messages and the weir command show it.
func (c *Codec[T]) String() string { return c.plan.Plan().Schema().String() }
