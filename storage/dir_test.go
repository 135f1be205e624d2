package storage

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weir/weir/internal/base/disk"
)

// watchedFS is the real file system, with a function in the place of each sync.
type watchedFS struct {
	disk.FS
	sync func(name string) error
}

func watchedDir(root string, sync func(name string) error) *dir {
	return newDir(root, watchedFS{disk.OS, sync})
}

func (w watchedFS) OpenFile(name string, flag int) (disk.File, error) {
	f, err := w.FS.OpenFile(name, flag)
	return watchedFile{f, func() error { return w.sync(name) }}, err
}

type watchedFile struct {
	disk.File
	sync func() error
}

func (f watchedFile) Sync() error { return f.sync() }

func TestDirSyncsAFolderThatAKilledProcessMade(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot sync folders")
	}
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll("root/a", 0o777))
	syncs := map[string]int{}
	s := watchedDir("root", func(name string) error {
		syncs[name]++
		return nil
	})
	must(t, s.Create(t.Context(), "a/x", text("data")))
	must(t, s.Create(t.Context(), "a/y", text("data")))
	if syncs["root"] != 1 {
		t.Errorf("root was synced %d times, want once", syncs["root"])
	}
}

func TestDirSyncsEveryChange(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot sync folders")
	}
	t.Chdir(t.TempDir())
	var log []string
	s := watchedDir("root", func(entry string) error {
		if name, _, temporary := strings.Cut(entry, ".tmp"); temporary {
			content, err := os.ReadFile(entry)
			must(t, err)
			entry = fmt.Sprintf("%s.tmp holding %q", name, content)
		}
		if _, err := os.Stat("root/a/x"); err == nil {
			entry += ", x visible"
		}
		log = append(log, entry)
		return nil
	})
	must(t, s.Create(t.Context(), "a/x", text("data")))
	must(t, s.Delete(t.Context(), "a/x"))

	want := []string{".", "root", `root/a/x.tmp holding "data"`, "root/a, x visible", "root/a"}
	if diff := cmp.Diff(want, log); diff != "" {
		t.Errorf("syncs (-want +got):\n%s", diff)
	}
}

func TestDirReportsEveryFailedSync(t *testing.T) {
	for failAt := 1; ; failAt++ {
		syncs := 0
		s := watchedDir(filepath.Join(t.TempDir(), "root"), func(string) error {
			syncs++
			if syncs == failAt {
				return errInjected
			}
			return nil
		})
		err := s.Create(t.Context(), "a/x", text("data"))
		if syncs < failAt {
			must(t, err)
			return
		}
		wantError(t, err, errInjected)

		// The outcome is unknown, but the object is whole or absent.
		if err := s.Create(t.Context(), "a/x", text("data")); !errors.Is(err, fs.ErrExist) {
			must(t, err)
		}
		wantContent(t, s, "a/x", "data")
		wantList(t, s, "a", "a/x")
	}
}

func TestDirBlockedByAFile(t *testing.T) {
	s := Dir(t.TempDir())
	must(t, s.Create(t.Context(), "a", text("x")))
	if err := s.Create(t.Context(), "a/b", text("x")); err == nil || errors.Is(err, fs.ErrExist) {
		t.Errorf("got %v, want an error that does not claim that a/b exists", err)
	}
}

func TestLocation(t *testing.T) {
	if got, want := Dir("state/").Location("a/b"), filepath.Join("state", "a", "b"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDirAfterAKill(t *testing.T) {
	const rootVariable = "WEIR_TEST_VICTIM_DIR"
	if root := os.Getenv(rootVariable); root != "" {
		stallInCreate(t, Dir(root))
		return
	}

	root := t.TempDir()
	victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), rootVariable+"="+root)
	_, err := victim.StdinPipe() // held open until Wait
	must(t, err)
	stdout, err := victim.StdoutPipe()
	must(t, err)
	must(t, victim.Start())
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "stalled\n" {
		t.Fatalf("the child process said %q", line)
	}

	s := Dir(root)
	_, err = s.(Locker).Lock()
	wantError(t, err, ErrLocked)
	must(t, victim.Process.Kill())
	_ = victim.Wait() // reports the kill

	unlock, err := s.(Locker).Lock()
	must(t, err)
	must(t, unlock())

	wantMissing(t, s, "a/x")
	leftovers, err := s.List(t.Context(), "a")
	must(t, err)
	if len(leftovers) != 1 || !strings.HasPrefix(leftovers[0], "a/x.tmp") {
		t.Fatalf("got %q, want one leftover", leftovers)
	}
	must(t, s.Delete(t.Context(), leftovers[0]))
	wantList(t, s, "a")
}

// stallInCreate takes the lock, starts an object and waits for stdin to end.
func stallInCreate(t *testing.T, s Storage) {
	unlock, err := s.(Locker).Lock()
	must(t, err)
	must(t, s.Create(t.Context(), "a/x", func(io.Writer) error {
		fmt.Println("stalled")
		_, err := io.ReadAll(os.Stdin)
		return err
	}))
	must(t, unlock())
}

func TestDirLinkIsDurableAndCreateOnly(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot sync folders")
	}
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("local", []byte("data"), 0o666))
	var synced []string
	s := watchedDir("root", func(name string) error {
		synced = append(synced, name)
		return nil
	})
	must(t, s.Link(t.Context(), "a/x", "local"))
	if diff := cmp.Diff([]string{".", "root", "local", "root/a"}, synced); diff != "" {
		t.Errorf("syncs (-want +got):\n%s", diff)
	}
	wantError(t, s.Link(t.Context(), "a/x", "local"), fs.ErrExist)
	must(t, os.Remove("local"))
	wantContent(t, s, "a/x", "data")
}
