package storage

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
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

func TestLifeOfAnObject(t *testing.T) {
	forEachStorage(t, func(t *testing.T, s Storage) {
		ctx := t.Context()
		large := strings.Repeat("x", 3*writeBufferBytes+1)
		wantMissing(t, s, "a/b")
		must(t, s.Delete(ctx, "a/b"))

		must(t, s.Create(ctx, "a/b", text(large)))
		wantError(t, s.Create(ctx, "a/b", text("other")), fs.ErrExist)
		wantContent(t, s, "a/b", large)

		must(t, s.Delete(ctx, "a/b"))
		wantMissing(t, s, "a/b")
		must(t, s.Create(ctx, "a/b", text("")))
		wantContent(t, s, "a/b", "")
	})
}

func TestFoldersAreNotObjects(t *testing.T) {
	forEachStorage(t, func(t *testing.T, s Storage) {
		wantList(t, s, ".")
		for _, name := range []string{"a/2", "a/10", "a/deep/x", "ab/x", "top"} {
			must(t, s.Create(t.Context(), name, text(name)))
		}
		wantMissing(t, s, "a")
		must(t, s.Delete(t.Context(), "a"))
		wantList(t, s, "a", "a/10", "a/2")
		wantList(t, s, ".", "top")
		wantList(t, s, "missing")
	})
}

func TestUnfinishedCreateLeavesNothing(t *testing.T) {
	forEachStorage(t, func(t *testing.T, s Storage) {
		wantError(t, s.Create(t.Context(), "failed", func(w io.Writer) error {
			must(t, text(strings.Repeat("x", 2*writeBufferBytes))(w))
			wantMissing(t, s, "failed")
			return errInjected
		}), errInjected)

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		wantError(t, s.Create(ctx, "cancelled", func(w io.Writer) error {
			cancel()
			wantError(t, text("x")(w), context.Canceled)
			return nil // as a careless writer would
		}), context.Canceled)

		func() {
			defer func() { _ = recover() }()
			must(t, s.Create(t.Context(), "panicked", func(io.Writer) error { panic("oops") }))
		}()
		wantList(t, s, ".")
	})
}

func TestOneOfManyCreatesWins(t *testing.T) {
	forEachStorage(t, func(t *testing.T, s Storage) {
		errs := make([]error, 8)
		var writing, done sync.WaitGroup
		writing.Add(len(errs))
		for i := range errs {
			done.Go(func() {
				errs[i] = s.Create(t.Context(), "a/b/c", func(w io.Writer) error {
					writing.Done()
					writing.Wait() // all have found the name free
					return text(strconv.Itoa(i))(w)
				})
			})
		}
		done.Wait()

		winner := slices.Index(errs, nil)
		wantContent(t, s, "a/b/c", strconv.Itoa(winner))
		for _, err := range slices.Delete(errs, winner, winner+1) {
			wantError(t, err, fs.ErrExist)
		}
		wantList(t, s, "a/b", "a/b/c")
	})
}

func TestRefusals(t *testing.T) {
	forEachStorage(t, func(t *testing.T, s Storage) {
		refused := func(ctx context.Context, name string, want error) {
			_, openErr := s.Open(ctx, name)
			_, listErr := s.List(ctx, name)
			for _, err := range []error{openErr, listErr, s.Create(ctx, name, text("x")), s.Delete(ctx, name)} {
				wantError(t, err, want)
			}
		}
		for _, name := range []string{"", "../x", "a/../b", "a//b", "a/", "/a", "./a", "\xff", lockName} {
			refused(t.Context(), name, fs.ErrInvalid)
		}
		wantError(t, s.Create(t.Context(), ".", text("x")), fs.ErrInvalid)

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		refused(ctx, "a", context.Canceled)
	})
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
