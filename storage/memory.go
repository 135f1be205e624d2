package storage

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"sync"

	"github.com/weir/weir/storage/internal/admit"
)

// Memory returns an empty Storage that lives as long as the value does. It is
// also a [Locker] and a [RangeReader].
func Memory() Storage {
	return &memory{objects: make(map[string][]byte)}
}

type memory struct {
	claim sync.Mutex // the Locker's lock

	mu      sync.Mutex
	objects map[string][]byte
}

func (m *memory) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := admit.Object(ctx, "create", name); err != nil {
		return err
	}
	var content bytes.Buffer
	if err := admit.Fill(ctx, &content, write); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, taken := m.objects[name]; taken {
		return &fs.PathError{Op: "create", Path: m.Location(name), Err: fs.ErrExist}
	}
	m.objects[name] = content.Bytes()
	return nil
}

func (m *memory) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	r, err := m.open(ctx, name)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(r), nil
}

func (m *memory) ReadRange(ctx context.Context, name string, p []byte, offset int64) error {
	r, err := m.open(ctx, name)
	if err != nil {
		return err
	}
	return readRange(r, p, offset)
}

func (m *memory) open(ctx context.Context, name string) (*bytes.Reader, error) {
	if err := admit.Object(ctx, "open", name); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	content, ok := m.objects[name]
	if !ok {
		return nil, &fs.PathError{Op: "open", Path: m.Location(name), Err: fs.ErrNotExist}
	}
	return bytes.NewReader(content), nil
}

func (m *memory) List(ctx context.Context, folder string) ([]string, error) {
	if err := admit.Folder(ctx, "list", folder); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var names []string
	for name := range m.objects {
		if path.Dir(name) == folder {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

func (m *memory) Delete(ctx context.Context, name string) error {
	if err := admit.Object(ctx, "delete", name); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.objects, name)
	return nil
}

func (m *memory) Location(name string) string {
	return "memory:" + path.Join("/", name)
}

func (m *memory) Lock() (unlock func() error, err error) {
	if !m.claim.TryLock() {
		return nil, fmt.Errorf("lock %s: %w", m.Location("."), ErrLocked)
	}
	return sync.OnceValue(func() error {
		m.claim.Unlock()
		return nil
	}), nil
}
