package chaos

import (
	"io"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// One process is killed at each of its changes to the disk in turn. What the next
// then stores must outlast a power cut.
func TestDirIsDurableAfterAKill(t *testing.T) {
	write := func(w io.Writer) error {
		_, err := io.WriteString(w, "data")
		return err
	}
	for survived := 0; ; survived++ {
		first, left := newMemDisk(vfs.NewCrashableMem()), survived
		first.admit = func(string) error {
			left--
			if left < 0 {
				return errDead
			}
			return nil
		}
		if first.dir().Create(t.Context(), "a/x", write) == nil {
			return
		}
		second := newMemDisk(first.mem)
		if err := second.dir().Create(t.Context(), "a/y", write); err != nil {
			t.Fatal(err)
		}
		r, err := second.afterPowerCut(0, nil).dir().Open(t.Context(), "a/y")
		if err != nil {
			t.Fatalf("after a kill at change %d: %v", survived, err)
		}
		if content, err := io.ReadAll(r); err != nil || string(content) != "data" {
			t.Errorf("after a kill at change %d: read %q, %v", survived, content, err)
		}
	}
}
