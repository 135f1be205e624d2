// Package contract tests what every storage must do.
package contract

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/storage"
	"github.com/weir/weir/storage/internal/admit"
)

// Run tests a storage, of which open returns an empty one.
func Run(t *testing.T, open func(*testing.T) storage.Storage) {
	for name, test := range map[string]func(*testing.T, storage.Storage){
		"life of an object":                   lifeOfAnObject,
		"folders are not objects":             foldersAreNotObjects,
		"an unfinished create leaves nothing": unfinishedCreateLeavesNothing,
		"one of many creates wins":            oneOfManyCreatesWins,
		"ranges":                              ranges,
		"refusals":                            refusals,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

// bufferBytes is no less than a folder holds back before it writes.
const bufferBytes = 64 << 10

var errInjected = errors.New("injected")

// Text writes content.
func Text(content string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, content)
		return err
	}
}

// WantError fails the test unless got is want.
func WantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

// Must fails the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	WantError(t, err, nil)
}

// WantContent fails the test unless an object holds want.
func WantContent(t *testing.T, s storage.Storage, name, want string) {
	t.Helper()
	r, err := s.Open(t.Context(), name)
	Must(t, err)
	got, err := io.ReadAll(r)
	Must(t, errors.Join(err, r.Close()))
	if string(got) != want {
		t.Fatalf("%s holds %.40q, want %.40q", name, got, want)
	}
}

// WantMissing fails the test if there is such an object.
func WantMissing(t *testing.T, s storage.Storage, name string) {
	t.Helper()
	_, err := s.Open(t.Context(), name)
	WantError(t, err, fs.ErrNotExist)
}

// WantList fails the test unless a folder lists want.
func WantList(t *testing.T, s storage.Storage, folder string, want ...string) {
	t.Helper()
	got, err := s.List(t.Context(), folder)
	Must(t, err)
	if !slices.Equal(got, want) {
		t.Fatalf("%s lists %q, want %q", folder, got, want)
	}
}

func lifeOfAnObject(t *testing.T, s storage.Storage) {
	ctx := t.Context()
	large := strings.Repeat("x", 3*bufferBytes+1)
	WantMissing(t, s, "a/b")
	Must(t, s.Delete(ctx, "a/b"))

	Must(t, s.Create(ctx, "a/b", Text(large)))
	WantError(t, s.Create(ctx, "a/b", Text("other")), fs.ErrExist)
	WantContent(t, s, "a/b", large)

	Must(t, s.Delete(ctx, "a/b"))
	WantMissing(t, s, "a/b")
	Must(t, s.Create(ctx, "a/b", Text("")))
	WantContent(t, s, "a/b", "")
}

func foldersAreNotObjects(t *testing.T, s storage.Storage) {
	WantList(t, s, ".")
	for _, name := range []string{"a/2", "a/10", "a/deep/x", "ab/x", "top"} {
		Must(t, s.Create(t.Context(), name, Text(name)))
	}
	WantMissing(t, s, "a")
	Must(t, s.Delete(t.Context(), "a"))
	WantList(t, s, "a", "a/10", "a/2")
	WantList(t, s, ".", "top")
	WantList(t, s, "missing")
}

func unfinishedCreateLeavesNothing(t *testing.T, s storage.Storage) {
	WantError(t, s.Create(t.Context(), "failed", func(w io.Writer) error {
		Must(t, Text(strings.Repeat("x", 2*bufferBytes))(w))
		WantMissing(t, s, "failed")
		return errInjected
	}), errInjected)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	WantError(t, s.Create(ctx, "cancelled", func(w io.Writer) error {
		cancel()
		WantError(t, Text("x")(w), context.Canceled)
		return nil // as a careless writer would
	}), context.Canceled)

	func() {
		defer func() { _ = recover() }()
		Must(t, s.Create(t.Context(), "panicked", func(io.Writer) error { panic("oops") }))
	}()
	WantList(t, s, ".")
}

func oneOfManyCreatesWins(t *testing.T, s storage.Storage) {
	errs := make([]error, 8)
	var writing, done sync.WaitGroup
	writing.Add(len(errs))
	for i := range errs {
		done.Go(func() {
			errs[i] = s.Create(t.Context(), "a/b/c", func(w io.Writer) error {
				writing.Done()
				writing.Wait() // all have found the name free
				return Text(strconv.Itoa(i))(w)
			})
		})
	}
	done.Wait()

	winner := slices.Index(errs, nil)
	WantContent(t, s, "a/b/c", strconv.Itoa(winner))
	for _, err := range slices.Delete(errs, winner, winner+1) {
		WantError(t, err, fs.ErrExist)
	}
	WantList(t, s, "a/b", "a/b/c")
}

func ranges(t *testing.T, s storage.Storage) {
	r, ok := s.(storage.RangeReader)
	if !ok {
		t.Skip("it does not read ranges")
	}
	const content = "0123456789"
	WantError(t, r.ReadRange(t.Context(), "a", make([]byte, 1), 0), fs.ErrNotExist)
	Must(t, s.Create(t.Context(), "a", Text(content)))
	for _, c := range []struct{ start, end int }{{0, 1}, {0, 10}, {3, 7}, {9, 10}, {0, 11}, {9, 11}, {10, 11}, {20, 21}} {
		got := make([]byte, c.end-c.start)
		err := r.ReadRange(t.Context(), "a", got, int64(c.start))
		if c.end > len(content) {
			WantError(t, err, storage.ErrPastEnd)
		} else if err != nil || string(got) != content[c.start:c.end] {
			t.Errorf("bytes %d up to %d are %q, %v", c.start, c.end, got, err)
		}
	}
}

func refusals(t *testing.T, s storage.Storage) {
	refused := func(ctx context.Context, name string, want error) {
		_, openErr := s.Open(ctx, name)
		_, listErr := s.List(ctx, name)
		for _, err := range []error{openErr, listErr, s.Create(ctx, name, Text("x")), s.Delete(ctx, name)} {
			WantError(t, err, want)
		}
	}
	for _, name := range []string{"", "../x", "a/../b", "a//b", "a/", "/a", "./a", "\xff", admit.Reserved} {
		refused(t.Context(), name, fs.ErrInvalid)
	}
	WantError(t, s.Create(t.Context(), ".", Text("x")), fs.ErrInvalid)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	refused(ctx, "a", context.Canceled)
}
