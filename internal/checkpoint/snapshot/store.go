package snapshot

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/statebackend"
)

// BackendAmong returns the backend that reads a part's files.
func (k Keyed) BackendAmong(backends []statebackend.Backend) (statebackend.Backend, error) {
	for _, b := range backends {
		if b.Name() == k.Backend && b.OnDisk() {
			return b, nil
		}
	}
	return nil, fmt.Errorf("it has files of the %q backend, which is not in Config.Backend or Config.RestoreBackends", k.Backend)
}

// ScanGroups visits a store's entries in the key groups from start up to end.
func ScanGroups(ctx context.Context, store statebackend.Store, start, end int, visit func(key, value []byte) error) error {
	return Scan(ctx, store, AppendPrefix(nil, start, 0), AppendPrefix(nil, end, 0), visit)
}

// Scan is [statebackend.Store.Scan] until ctx ends or visit fails.
func Scan(ctx context.Context, store statebackend.Store, lo, hi []byte, visit func(key, value []byte) error) error {
	var failure error
	err := store.Scan(lo, hi, func(key, value []byte) bool {
		failure = ctx.Err()
		if failure == nil {
			failure = visit(key, value)
		}
		return failure == nil
	})
	return errors.Join(err, failure)
}
