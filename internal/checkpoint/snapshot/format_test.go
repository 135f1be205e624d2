package snapshot

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weir/weir/statebackend"
)

func sampleMetadata() *Metadata {
	id := ID{Epoch: 3, Seq: 17}
	return &Metadata{
		ID: id, Origin: id, Job: "job", Lineage: "b", Ancestors: []string{"a"},
		Created: time.Unix(1, 0).UTC(), Pinned: map[string]string{"key": "id"},
		Operators: []Operator{{
			Signature: Signature{Name: "count", Kind: "process"},
			Keyed: []Keyed{{
				Groups: 128, Start: 64, End: 128, Floors: []Floor{{1 << 32, -1 << 63}}, Backend: "pebble",
				Files:   []File{{Path: DataPath(id, "store.9.sst"), Name: "9.sst", Shared: true, Size: 10, CRC: 1}},
				Entries: &File{Path: DataPath(id, "entries"), Inline: true, Data: []byte{0xff}},
			}},
			Lists:  []Lists{{"list": {{0xff}}}},
			Splits: []Split{{ID: "a", Position: []byte{0xc0}, Watermark: 1<<63 - 2}},
			Txns:   []Txn{{"b", id, 1, []byte{1}}},
		}},
	}
}

var sampleEntries = []statebackend.Entry{
	{Key: []byte("a"), Value: []byte("one")}, {Key: []byte("b")}, {Key: []byte("c"), Delete: true},
}

func writeEntries(w io.Writer, entries []statebackend.Entry) error {
	out, err := NewEntryWriter(w)
	for _, e := range entries {
		err = errors.Join(err, out.Add(e))
	}
	return errors.Join(err, out.Flush())
}

func readEntries(r io.Reader) (entries []statebackend.Entry, err error) {
	err = ReadEntries(r, func(e statebackend.Entry) error {
		entries = append(entries, statebackend.Entry{Key: bytes.Clone(e.Key), Value: bytes.Clone(e.Value), Delete: e.Delete})
		return nil
	})
	return entries, err
}

var formats = map[string]struct {
	write func(io.Writer) error
	read  func(io.Reader) error
}{
	epochMagic: {
		func(w io.Writer) error { return WriteEpoch(w, "owner") },
		func(r io.Reader) error { _, err := ReadEpoch(r); return err },
	},
	metadataMagic: {
		func(w io.Writer) error { return WriteMetadata(w, sampleMetadata()) },
		func(r io.Reader) error { _, err := ReadMetadata(r); return err },
	},
	entriesMagic: {
		func(w io.Writer) error { return writeEntries(w, sampleEntries) },
		func(r io.Reader) error { _, err := readEntries(r); return err },
	},
}

func encode(t testing.TB, write func(io.Writer) error) []byte {
	t.Helper()
	var b bytes.Buffer
	if err := write(&b); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

// frame returns a file with valid checksums.
func frame(t testing.TB, magic string, version uint32, payload []byte) io.Reader {
	return bytes.NewReader(encode(t, func(w io.Writer) error {
		return errors.Join(writeBlock(w, binary.BigEndian.AppendUint32([]byte(magic), version)), writeBlock(w, payload))
	}))
}

// damages returns content with each byte flipped, cut at each length, and extended.
func damages(content []byte) map[string][]byte {
	all := map[string][]byte{"extended": append(bytes.Clone(content), 0)}
	for i := range content {
		all[fmt.Sprint("cut at ", i)] = content[:i]
		for _, mask := range []byte{0x01, 0xff} {
			flipped := bytes.Clone(content)
			flipped[i] ^= mask
			all[fmt.Sprintf("byte %d ^ %#x", i, mask)] = flipped
		}
	}
	return all
}

func TestMetadataRoundTrips(t *testing.T) {
	got, err := ReadMetadata(bytes.NewReader(encode(t, formats[metadataMagic].write)))
	if diff := cmp.Diff(sampleMetadata(), got); err != nil || diff != "" {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
}

func TestEntriesRoundTripAcrossBlocks(t *testing.T) {
	want := append([]statebackend.Entry{{Key: []byte("large"), Value: make([]byte, 256<<10)}}, sampleEntries...)
	got, err := readEntries(bytes.NewReader(encode(t, func(w io.Writer) error { return writeEntries(w, want) })))
	if err != nil || !cmp.Equal(got, want, cmpopts.EquateEmpty()) {
		t.Errorf("got %d entries and error %v", len(got), err)
	}
}

func TestBytesArePinned(t *testing.T) {
	const want = "0000000cbb090bdc776569724b45595300000002" + "0000000c18a422850161046f6e65016201016300"
	if got := fmt.Sprintf("%x", encode(t, formats[entriesMagic].write)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// Entries may end after any block; their size in the metadata vouches for them.
func TestEveryChangeToADocumentIsDamage(t *testing.T) {
	for _, magic := range []string{epochMagic, metadataMagic} {
		for how, content := range damages(encode(t, formats[magic].write)) {
			if err := formats[magic].read(bytes.NewReader(content)); !errors.Is(err, ErrDamaged) {
				t.Errorf("%s, %s: got %v", magic, how, err)
			}
		}
	}
}

func TestHeaderIsChecked(t *testing.T) {
	for magic, f := range formats {
		if err := f.read(frame(t, magic, Version+1, nil)); !errors.Is(err, ErrVersion) || errors.Is(err, ErrDamaged) {
			t.Errorf("%s of a later version: got %v", magic, err)
		}
		if err := f.read(frame(t, "weirELSE", Version, nil)); !errors.Is(err, ErrDamaged) {
			t.Errorf("another kind of file for %s: got %v", magic, err)
		}
	}
}

func TestFailedReadIsNeitherDamageNorTheEnd(t *testing.T) {
	dropped := fmt.Errorf("connection dropped: %w", io.EOF)
	for magic, f := range formats {
		content := encode(t, f.write)
		for i := range len(content) + 1 {
			if err := f.read(io.MultiReader(bytes.NewReader(content[:i]), iotest.ErrReader(dropped))); !errors.Is(err, dropped) || errors.Is(err, ErrDamaged) {
				t.Fatalf("%s, after %d bytes: got %v", magic, i, err)
			}
		}
	}
}

func TestMetadataCannotPointOutsideItsFolder(t *testing.T) {
	changes := map[string]func(*Keyed){
		"no groups":       func(k *Keyed) { k.End = k.Start },
		"negative group":  func(k *Keyed) { k.Start = -1 },
		"too many groups": func(k *Keyed) { k.End++ },
	}
	for _, path := range []string{"", "data", "../x", "/data/x", "data/../../x", "data/..", `data/..\x`, "data/a/b", "checkpoints/x"} {
		changes["file at "+path] = func(k *Keyed) { k.Files[0].Path = path }
		changes["entries at "+path] = func(k *Keyed) { k.Entries.Path = path }
	}
	for _, name := range []string{"", ".", "..", "../x", "/x", "a/b", `..\x`, "c:x"} {
		changes["file named "+name] = func(k *Keyed) { k.Files[0].Name = name }
	}
	for name, change := range changes {
		m := sampleMetadata()
		change(&m.Operators[0].Keyed[0])
		content := encode(t, func(w io.Writer) error { return WriteMetadata(w, m) })
		if _, err := ReadMetadata(bytes.NewReader(content)); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// The fuzz targets get past the checksums by framing their input.
func FuzzMetadata(f *testing.F) {
	content := encode(f, formats[metadataMagic].write)
	f.Add(content[bytes.Index(content, []byte(`{"ID"`)):])
	f.Add([]byte("null"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		m, err := ReadMetadata(frame(t, metadataMagic, Version, payload))
		if errors.Is(err, ErrDamaged) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		for file := range m.Files() {
			if name, ok := strings.CutPrefix(file.Path, "data/"); !ok || name == ".." || strings.ContainsAny(name, `/\`) {
				t.Errorf("%q is accepted", file.Path)
			}
		}
	})
}

func FuzzEntries(f *testing.F) {
	f.Add([]byte("\x01a\x04one\x01c\x00"))
	f.Add([]byte("\x01a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		entries, err := readEntries(frame(t, entriesMagic, Version, payload))
		if err != nil && !errors.Is(err, ErrDamaged) {
			t.Fatal(err)
		}
		again, err := readEntries(bytes.NewReader(encode(t, func(w io.Writer) error { return writeEntries(w, entries) })))
		if err != nil || !cmp.Equal(entries, again, cmpopts.EquateEmpty()) {
			t.Errorf("%+v came back as %+v, %v", entries, again, err)
		}
	})
}

func FuzzBlocks(f *testing.F) {
	for _, format := range formats {
		f.Add(encode(f, format.write))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		for magic, format := range formats {
			if err := format.read(bytes.NewReader(content)); err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrVersion) {
				t.Errorf("%s: %v", magic, err)
			}
		}
	})
}
