package snapshot

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/weir/weir/storage"
)

func TestEveryChangeToAnUploadIsDamage(t *testing.T) {
	entries := formats[entriesMagic]
	f, err := Upload(t.Context(), storage.Memory(), "data/file", entries.write)
	if err != nil {
		t.Fatal(err)
	}
	content := encode(t, entries.write)
	cases := damages(content)
	cases["missing"], cases["intact"] = nil, content
	for how, content := range cases {
		s := storage.Memory()
		if how != "missing" {
			if err := s.Create(t.Context(), f.Path, func(w io.Writer) error { _, err := w.Write(content); return err }); err != nil {
				t.Fatal(err)
			}
		}
		// A backend's file is opaque, and has only the checksum in the metadata.
		for _, read := range []func(io.Reader) error{entries.read, func(io.Reader) error { return nil }} {
			err := Download(t.Context(), s, f, read)
			if named := errors.Is(err, ErrDamaged) && strings.Contains(err.Error(), f.Path); how == "intact" && err != nil || how != "intact" && !named {
				t.Errorf("%s: got %v", how, err)
			}
		}
	}
}

func TestNamesTellTheirCheckpoint(t *testing.T) {
	id := ID{Epoch: 3, Seq: 17}
	for name, want := range map[string]ID{
		MetadataPath(id):             id,
		MetadataPath(id) + ".tmpXYZ": id,
		DataPath(id, "1-0.entries"):  id,
		EpochPath(id):                {Epoch: 3},
		"data/3-17":                  {},
		"data/2024-01.csv":           {},
		"data/00000000-00000001":     {},
	} {
		if got, ok := WrittenFor(name); ok == want.IsZero() || ok && got != want {
			t.Errorf("%s: got %v, %t", name, got, ok)
		}
	}
}
