// Package testutil has the small helpers that several test suites share.
package testutil

import (
	"cmp"
	"slices"
	"strings"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// TB is the part of [testing.TB] that the assertions need. Property tests have it too.
type TB interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Equal ends the test with the start of a diff unless got equals want. An empty slice or map
// equals a nil one.
func Equal[T any](t TB, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("(-want +got):\n%.3000s", diff)
	}
}

// NoError ends the test if there is an error.
func NoError(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Must returns the result of a call that has no reason to fail, and panics if it does.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// ErrorContains fails the test for each part that the error's text lacks.
func ErrorContains(t TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q:\n%v", part, err)
		}
	}
}

// Sorted returns a sorted copy, for comparing output that comes in no fixed order.
func Sorted[T cmp.Ordered](values []T) []T { return slices.Sorted(slices.Values(values)) }
