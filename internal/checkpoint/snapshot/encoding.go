package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/keygroup"
)

// WriteEpoch writes the file by which owner claims an epoch.
func WriteEpoch(w io.Writer, owner string) error { return writeDocument(w, epochMagic, owner) }

// ReadEpoch is the inverse of [WriteEpoch].
func ReadEpoch(r io.Reader) (owner string, err error) {
	err = readDocument(r, epochMagic, &owner, func() []*[]byte { return nil })
	return owner, err
}

// WriteMetadata writes m.
func WriteMetadata(w io.Writer, m *Metadata) error {
	embedded := 0
	for _, op := range m.Operators {
		for _, lists := range op.Lists {
			embedded += lists.Size()
		}
		for _, split := range op.Splits {
			embedded += len(split.Position)
		}
		if embedded > MaxEmbedded {
			return fmt.Errorf("with operator %q, the state that belongs to no key is %w", op.Signature.Name, codec.TooLarge(MaxEmbedded))
		}
	}
	return writeDocument(w, metadataMagic, m, m.txnValues()...)
}

func (m *Metadata) txnValues() (values []*[]byte) {
	for _, op := range m.Operators {
		for i := range op.Txns {
			values = append(values, &op.Txns[i].Value)
		}
	}
	return values
}

// ReadMetadata is the inverse of [WriteMetadata].
func ReadMetadata(r io.Reader) (*Metadata, error) {
	m := new(Metadata)
	if err := readDocument(r, metadataMagic, m, m.txnValues); err != nil {
		return nil, err
	}
	return m, m.validate()
}

// writeDocument writes one block of JSON, and then one block for each attachment. JSON's fields
// have names, so a later release can add some and still read today's files.
func writeDocument[T any](w io.Writer, magic string, v T, attachments ...*[]byte) error {
	payload, err := json.Marshal(v)
	if err != nil {
		return err
	}
	if err := writeHeader(w, magic); err != nil {
		return err
	}
	err = writeBlock(w, payload)
	for i := 0; err == nil && i < len(attachments); i++ {
		err = writeBlock(w, *attachments[i])
	}
	return err
}

func readDocument[T any](r io.Reader, magic string, v *T, attachments func() []*[]byte) error {
	blocks, err := newBlockReader(r, magic)
	if err != nil {
		return err
	}
	next := func() ([]byte, error) {
		payload, err := blocks.next()
		if errors.Is(err, errEnd) {
			err = damaged("it is cut short")
		}
		return payload, err
	}
	payload, err := next()
	if err != nil {
		return err
	}
	if err := json.Unmarshal(payload, v); err != nil {
		return damaged("%v", err)
	}
	for _, to := range attachments() {
		payload, err = next()
		if err != nil {
			return err
		}
		*to = bytes.Clone(payload)
	}
	_, err = blocks.next()
	if err == nil {
		return damaged("it goes on after its end")
	}
	if !errors.Is(err, errEnd) {
		return err
	}
	return nil
}

func (m *Metadata) validate() error {
	for f := range m.Files() {
		if !fs.ValidPath(f.Path) || path.Dir(f.Path) != DataFolder || strings.Contains(f.Path, `\`) {
			return damaged("it names %q, which is outside its folder", f.Path)
		}
	}
	for _, a := range m.Artifacts {
		if err := a.validate(); err != nil {
			return err
		}
	}
	for _, op := range m.Operators {
		for _, b := range op.ChannelState {
			if b.Subtask < 0 || len(b.Records) > len(op.Edges) {
				return damaged("operator %q has queued records of an unknown subtask or edge", op.Signature.Name)
			}
		}
		for _, k := range op.Keyed {
			if k.Start < 0 || k.Start >= k.End || k.End > k.Groups || k.Groups > keygroup.Max {
				return damaged("operator %q has key groups %d to %d of %d", op.Signature.Name, k.Start, k.End, k.Groups)
			}
			if _, ok := k.ImageLinks(); len(k.Chain) > 0 && (!ok || k.Layered || k.Entries != nil || len(k.Files) > 0) {
				return damaged("operator %q has a chain that does not hold each key group once", op.Signature.Name)
			}
			for _, f := range k.Files {
				if !fs.ValidPath(f.Name) || f.Name == "." || strings.ContainsAny(f.Name, `/\:`) {
					return damaged("it names %q, which is outside its folder", f.Name)
				}
			}
		}
	}
	return nil
}

// Equal reports whether two signatures would be stored alike.
func (s Signature) Equal(other Signature) bool {
	a, errA := json.Marshal(s)
	b, errB := json.Marshal(other)
	return errA == nil && errB == nil && bytes.Equal(a, b)
}
