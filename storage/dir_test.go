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
)

func TestDirSyncsEveryChange(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot sync folders")
	}
	t.Chdir(t.TempDir())
	var log []string
	s := Dir("root")
	s.(*dir).disk.fsync = func(f *os.File) error {
		entry := f.Name()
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
	}
	must(t, s.Create(t.Context(), "a/x", text("data")))
	must(t, s.Delete(t.Context(), "a/x"))

	want := []string{".", "root", `root/a/x.tmp holding "data"`, "root/a, x visible", "root/a"}
	if diff := cmp.Diff(want, log); diff != "" {
		t.Errorf("syncs (-want +got):\n%s", diff)
	}
}

func TestDirReportsEveryFailedSync(t *testing.T) {
	for failAt := 1; ; failAt++ {
		s, syncs := Dir(filepath.Join(t.TempDir(), "root")), 0
		s.(*dir).disk.fsync = func(*os.File) error {
			if syncs++; syncs == failAt {
				return errInjected
			}
			return nil
		}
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
	s := Dir("root").(*dir)
	s.disk.fsync = func(f *os.File) error {
		synced = append(synced, f.Name())
		return nil
	}
	must(t, s.Link(t.Context(), "a/x", "local"))
	if diff := cmp.Diff([]string{".", "root", "local", "root/a"}, synced); diff != "" {
		t.Errorf("syncs (-want +got):\n%s", diff)
	}
	wantError(t, s.Link(t.Context(), "a/x", "local"), fs.ErrExist)
	must(t, os.Remove("local"))
	wantContent(t, s, "a/x", "data")
}
