// Package streams tests how streams are split, joined, partitioned and fed, through
// the public API.
package streams

import (
	"log/slog"
	"testing"

	"github.com/weir/weir/internal/testing/testutil"
)

var quiet = slog.New(slog.DiscardHandler)

func expect[T any](t *testing.T, got []T, want ...T) {
	t.Helper()
	testutil.Equal(t, got, want)
}

func itself[T any](v T) T { return v }
