package storage_test

import (
	"path/filepath"
	"testing"

	"github.com/weir/weir/storage"
	"github.com/weir/weir/storage/internal/contract"
)

func TestDirContract(t *testing.T) {
	contract.Run(t, func(t *testing.T) storage.Storage { return storage.Dir(filepath.Join(t.TempDir(), "new")) })
}

func TestMemoryContract(t *testing.T) {
	contract.Run(t, func(*testing.T) storage.Storage { return storage.Memory() })
}
