package chaos

import (
	"context"
	"path"
	"sync"

	"github.com/weir/weir/storage"
)

// remote makes a checkpoint folder or a savepoint a [storage.Remote], as S3 is. It cannot
// link to local files, small files go into the metadata, and the others move side by side.
type remote struct{ storage.Storage }

func (remote) Check(context.Context) error { return nil }

func (r remote) ReadRange(ctx context.Context, name string, p []byte, offset int64) error {
	return r.Storage.(storage.RangeReader).ReadRange(ctx, name, p, offset)
}

// Folders knows only the folders that weir makes.
func (r remote) Folders(ctx context.Context, folder string) (found []string, err error) {
	for _, name := range subfolders {
		name = path.Join(folder, name)
		objects, err := r.List(ctx, name)
		if err != nil {
			return nil, err
		}
		if len(objects) > 0 {
			found = append(found, name)
		}
	}
	return found, nil
}

const savepointDir = "chaos://savepoints"

// buckets is the [storage.Scheme] of savepointDir.
type buckets struct{ folders sync.Map }

func (*buckets) Name() string { return "chaos" }

func (b *buckets) Open(_, folder string) (storage.Remote, error) {
	objects, _ := b.folders.LoadOrStore(folder, remote{storage.Memory()})
	return objects.(storage.Remote), nil
}
