package savepoint

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/pebble"
)

const sorterMemory = 64 << 20

// A sorter is a temporary ordered map on disk.
type sorter struct {
	statebackend.Store
	dir string
}

func newSorter() (*sorter, error) {
	dir, err := os.MkdirTemp("", "weir-sort-")
	if err != nil {
		return nil, err
	}
	store, err := pebble.New().Open(statebackend.Options{Dir: dir, Memory: sorterMemory, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &sorter{store, dir}, nil
}

func (s *sorter) set(key, value []byte) error {
	return s.Write([]statebackend.Entry{{Key: key, Value: value}})
}

func (s *sorter) delete(key []byte) error {
	return s.Write([]statebackend.Entry{{Key: key, Delete: true}})
}

// each visits the entries in [lo, hi), in order.
func (s *sorter) each(ctx context.Context, lo, hi []byte, visit func(key, value []byte) error) error {
	return snapshot.Scan(ctx, s.Store, lo, hi, visit)
}

func (s *sorter) close() error { return errors.Join(s.Close(), os.RemoveAll(s.dir)) }
