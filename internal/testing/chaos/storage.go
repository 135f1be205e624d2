package chaos

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/storage"
)

// faultyStorage is the checkpoint folder as one process sees it.
type faultyStorage struct {
	storage.Storage
	*process
}

// localStorage can also link to files.
type localStorage struct {
	faultyStorage
	disk *memDisk
}

func (p *process) storage() storage.Storage {
	if p.folder.disk == nil {
		return remote{faultyStorage{p.folder.objects, p}}
	}
	disk := p.folder.disk.guardedBy(func(name string) error { return p.strike(name, DiskChange) })
	return localStorage{faultyStorage{disk.dir(), p}, disk}
}

func (s faultyStorage) do(ctx context.Context, verb, name string, op func() error, points ...Point) error {
	f := s.reach(func() string { return verb + " " + name }, append(points, Storage)...)
	if err := s.suffer(ctx, f); err != nil {
		return err
	}
	err := op()
	if f.Do == FailAfter {
		err = ErrInjected
	}
	return cmp.Or(s.death(), err)
}

func (s faultyStorage) create(ctx context.Context, name string, op func() error) error {
	point := Upload
	switch path.Dir(name) {
	case snapshot.EpochFolder: // a claim whose outcome is unknown is tried again
		return s.do(ctx, "create", name, op)
	case snapshot.MetadataFolder:
		point = MetadataWrite
	}
	s.lag(1)
	return s.do(ctx, "create", name, func() error {
		if _, taken := s.names.Load(name); taken {
			s.Violate(fmt.Errorf("the name %s is used for a second object", name))
		}
		err := op()
		if err == nil {
			s.names.Store(name, nil)
		}
		return err
	}, point)
}

func (s faultyStorage) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if path.Dir(name) != snapshot.MetadataFolder {
		return s.create(ctx, name, func() error { return s.Storage.Create(ctx, name, write) })
	}
	return s.create(ctx, name, func() error {
		return s.Storage.Create(ctx, name, func(w io.Writer) error {
			var metadata bytes.Buffer
			if err := write(io.MultiWriter(w, &metadata)); err != nil {
				return err
			}
			s.folder.noteMetadata(name, metadata.Bytes())
			s.Violate(s.folder.checkFloors(name, metadata.Bytes()))
			return nil
		})
	})
}

func (s localStorage) Link(ctx context.Context, name, file string) error {
	return s.create(ctx, name, func() error {
		local := path.Base(name)
		defer func() { _ = s.disk.Remove(local) }() // it is outside the checkpoint folder
		if err := s.disk.adopt(file, local); err != nil {
			return err
		}
		return s.Storage.(storage.Linker).Link(ctx, name, local)
	})
}

func (s faultyStorage) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	var r io.ReadCloser
	err := s.do(ctx, "open", name, func() (err error) {
		if s.folder.isLost(name) {
			return fs.ErrNotExist
		}
		r, err = s.Storage.Open(ctx, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.reading.Add(1)
	return countedReader{r, s.process}, nil
}

func (s faultyStorage) ReadRange(ctx context.Context, name string, p []byte, offset int64) error {
	// Downloads take long enough for checkpoints, merges and failures to happen meanwhile.
	s.lag(1)
	return s.do(ctx, "read", name, func() error {
		if s.folder.isLost(name) {
			return fs.ErrNotExist
		}
		return s.Storage.(storage.RangeReader).ReadRange(ctx, name, p, offset)
	})
}

type countedReader struct {
	io.ReadCloser
	*process
}

func (r countedReader) Close() error {
	r.reading.Add(-1)
	return r.ReadCloser.Close()
}

func (s faultyStorage) List(ctx context.Context, folder string) (names []string, err error) {
	err = s.do(ctx, "list", folder, func() error {
		names, err = s.Storage.List(ctx, folder)
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(names, s.folder.isLost), nil
}

func (s faultyStorage) Delete(ctx context.Context, name string) error {
	return s.do(ctx, "delete", name, func() error {
		s.Violate(s.folder.checkDelete(name))
		return s.Storage.Delete(ctx, name)
	})
}
