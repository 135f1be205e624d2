package upgrade

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/savepoint"
)

func (r *rig) verify(path string) error {
	s, err := savepoint.Open(r.Context(), path)
	if err == nil {
		_, err = s.Verify(r.Context())
	}
	return err
}

// withVersion returns a file whose header has another version, and is sound.
func withVersion(file []byte, version uint32) []byte {
	file = slices.Clone(file)
	binary.BigEndian.PutUint32(file[16:], version)
	binary.BigEndian.PutUint32(file[4:], crc32.Checksum(slices.Concat(file[:4], file[8:20]), crc32.MakeTable(crc32.Castagnoli)))
	return file
}

func TestDamageIsNamedAndRestoresNothing(t *testing.T) {
	r, p := newRig(t), sums(time.Second, all)
	path := r.stopAt(p, 6)
	r.restore(path)
	wantRefused := func(words ...string) {
		t.Helper()
		r.wantError(r.verify(path), words...)
		r.wantRefusal(p, words...)
		for _, folder := range []string{"checkpoints", "data"} {
			if left, _ := os.ReadDir(filepath.Join(r.cfg.CheckpointDir, folder)); len(left) > 0 {
				t.Fatalf("%s/%s is left", folder, left[0].Name())
			}
		}
	}
	files, err := filepath.Glob(filepath.Join(path, "data", "*"))
	r.must(err)
	metadata := filepath.Join(path, "metadata")
	for _, file := range append(files, metadata) {
		whole, err := os.ReadFile(file)
		r.must(err)
		write := func(content []byte) { r.must(os.WriteFile(file, content, 0o600)) }
		flipped := func(i int) []byte { return slices.Concat(whole[:i], []byte{whole[i] ^ 1<<(i%8)}, whole[i+1:]) }
		for i := 0; i < len(whole); i += 1 + i/64 {
			for _, content := range [][]byte{flipped(i), whole[:i]} {
				write(content)
				r.wantError(r.verify(path), file, "damaged")
			}
		}
		for _, content := range [][]byte{flipped(len(whole) - 1), whole[:len(whole)-1], slices.Concat(whole, []byte{0})} {
			write(content)
			wantRefused(file, "damaged")
		}
		write(withVersion(whole, snapshot.Version+1))
		r.wantError(r.verify(path), file, "newer weir")
		wantRefused(file)
		r.must(os.Remove(file))
		wantRefused(file, "missing")
		write(whole)
	}

	whole, err := os.ReadFile(metadata)
	r.must(err)
	for _, outside := range []string{"../secret", "data/../../secret", filepath.Join(r.TempDir(), "secret")} {
		m, err := snapshot.ReadMetadata(bytes.NewReader(whole))
		r.must(err)
		m.Operator("sum").Keyed[0].Entries.Path = outside
		var forged bytes.Buffer
		r.must(snapshot.WriteMetadata(&forged, m))
		r.must(os.WriteFile(metadata, forged.Bytes(), 0o600))
		wantRefused(metadata, "outside its folder")
	}
	r.must(os.WriteFile(metadata, whole, 0o600))
	r.wantExact(p)
}
