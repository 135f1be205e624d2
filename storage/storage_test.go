package storage

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"
)

var errInjected = errors.New("injected")

func forEachStorage(t *testing.T, test func(t *testing.T, s Storage)) {
	t.Run("dir", func(t *testing.T) { test(t, Dir(filepath.Join(t.TempDir(), "new"))) })
	t.Run("memory", func(t *testing.T) { test(t, Memory()) })
}

func text(content string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, content)
		return err
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	wantError(t, err, nil)
}

func wantContent(t *testing.T, s Storage, name, want string) {
	t.Helper()
	r, err := s.Open(t.Context(), name)
	must(t, err)
	got, err := io.ReadAll(r)
	must(t, errors.Join(err, r.Close()))
	if string(got) != want {
		t.Fatalf("%s holds %.40q, want %.40q", name, got, want)
	}
}

func wantMissing(t *testing.T, s Storage, name string) {
	t.Helper()
	_, err := s.Open(t.Context(), name)
	wantError(t, err, fs.ErrNotExist)
}

func wantList(t *testing.T, s Storage, folder string, want ...string) {
	t.Helper()
	got, err := s.List(t.Context(), folder)
	must(t, err)
	if !slices.Equal(got, want) {
		t.Fatalf("%s lists %q, want %q", folder, got, want)
	}
}

func TestLock(t *testing.T) {
	forEachStorage(t, func(t *testing.T, s Storage) {
		lock := s.(Locker).Lock
		first, err := lock()
		must(t, err)
		wantList(t, s, ".")
		must(t, first())

		second, err := lock()
		must(t, err)
		must(t, first()) // must not release the second
		_, err = lock()
		wantError(t, err, ErrLocked)
		must(t, second())
	})
}
