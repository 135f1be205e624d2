package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// A Field ties a field of a T to a part of a message other than its value. A source sets the
// field after it has decoded the value, and a sink reads it. See [Source.Fields] and [Sink.Fields].
//
// The function that picks the field must not change the record.
type Field[T any] struct {
	read  func(context.Context, *Record, *T) error
	write func(ctx context.Context, topic string, v *T, m *Message) error
	// tombstone is set only by [Tombstone].
	tombstone func(*T) *bool
	// mistake is reported when the job starts.
	mistake error
}

// Key is the message's key. A source leaves the field alone if the key is null. A sink sends
// equal keys to the partition that Java's client would choose.
func Key[T, K any](serde Serde[K], field func(*T) *K) Field[T] {
	return Field[T]{
		mistake: validateField(serde, field),
		read: func(ctx context.Context, r *Record, v *T) (err error) {
			if r.Key != nil {
				*field(v), err = serde.Deserialize(ctx, Part{Topic: r.Topic, Key: true, Headers: r.Headers}, r.Key)
			}
			return prefix("its key", err)
		},
		write: func(ctx context.Context, topic string, v *T, m *Message) (err error) {
			m.Key, err = serde.Serialize(ctx, Part{Topic: topic, Key: true}, *field(v))
			return prefix("its key", err)
		},
	}
}

// NamedHeader is the last header of a name. A source leaves the field alone if there is none, or
// it is null.
func NamedHeader[T, H any](name string, serde Serde[H], field func(*T) *H) Field[T] {
	what := fmt.Sprintf("its header %q", name)
	return Field[T]{
		mistake: validateField(serde, field),
		read: func(ctx context.Context, r *Record, v *T) (err error) {
			var last []byte
			for _, h := range r.Headers {
				if h.Key == name {
					last = h.Value
				}
			}
			if last != nil {
				*field(v), err = serde.Deserialize(ctx, Part{Topic: r.Topic, Header: true, Headers: r.Headers}, last)
			}
			return prefix(what, err)
		},
		write: func(ctx context.Context, topic string, v *T, m *Message) error {
			value, err := serde.Serialize(ctx, Part{Topic: topic, Header: true}, *field(v))
			// The headers so far may belong to the record.
			m.Headers = append(slices.Clip(m.Headers), Header{Key: name, Value: value})
			return prefix(what, err)
		},
	}
}

// Tombstone is whether the message's value is null. With it a source takes a tombstone for a
// record that has only its Fields, and a sink writes one for a record whose field is true.
func Tombstone[T any](field func(*T) *bool) Field[T] {
	f := Field[T]{
		tombstone: field,
		read: func(_ context.Context, r *Record, v *T) error {
			*field(v) = r.Value == nil
			return nil
		},
		write: func(context.Context, string, *T, *Message) error { return nil },
	}
	if field == nil {
		f.mistake = errNoField
	}
	return f
}

var errNoField = errors.New("the function that picks a Field is nil")

func validateField[T, F any](serde Serde[F], field func(*T) *F) error {
	if field == nil {
		return errNoField
	}
	return validateSerde(serde)
}

func prefix(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}

// A mapping turns messages into records of type T, or the other way. Its value is that of the
// message by a serde, or else what a function of the user's makes of the whole.
type mapping[T any] struct {
	serde     Serde[T]
	fromWhole func(Record) (T, error)
	toWhole   func(T) (Message, error)

	fields    []Field[T]
	tombstone func(*T) *bool
}

func (m *mapping[T]) add(fields []Field[T]) {
	m.fields = append(m.fields, fields...)
	for _, f := range fields {
		if f.tombstone != nil {
			m.tombstone = f.tombstone
		}
	}
}

func (m *mapping[T]) validate() (err error) {
	if m.fromWhole == nil && m.toWhole == nil {
		err = validateSerde(m.serde)
	}
	for _, f := range m.fields {
		if f.read == nil {
			return errors.New("a Field is empty")
		}
		err = errors.Join(err, f.mistake)
	}
	return err
}

// decode sets v. Its pointers are the caller's, so that they need no allocation for each record.
func (m *mapping[T]) decode(ctx context.Context, r *Record, v *T) (err error) {
	switch {
	case r.Value == nil && m.tombstone != nil:
		*v = *new(T)
	case m.fromWhole != nil:
		*v, err = m.fromWhole(*r)
	case r.Value == nil:
		err = errors.New("it is a tombstone; to read those, give the source the field kafka.Tombstone")
	default:
		*v, err = m.serde.Deserialize(ctx, Part{Topic: r.Topic, Headers: r.Headers}, r.Value)
	}
	for i := 0; err == nil && i < len(m.fields); i++ {
		err = m.fields[i].read(ctx, r, v)
	}
	return err
}

// encode sets message. Its pointers are the caller's, as those of decode are.
func (m *mapping[T]) encode(ctx context.Context, topic string, v *T, message *Message) (err error) {
	*message = Message{}
	switch {
	case m.tombstone != nil && *m.tombstone(v):
	case m.toWhole != nil:
		*message, err = m.toWhole(*v)
	default:
		message.Value, err = m.serde.Serialize(ctx, Part{Topic: topic}, *v)
		if message.Value == nil {
			message.Value = []byte{} // Only the field Tombstone deletes a key.
		}
	}
	for i := 0; err == nil && i < len(m.fields); i++ {
		err = m.fields[i].write(ctx, topic, v, message)
	}
	return err
}
