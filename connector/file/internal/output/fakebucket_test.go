package output

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/weir/weir/storage"
)

// A fakeStore is the scheme fake://, in memory, for tests that crash too often for a real server.
type fakeStore struct {
	mu      sync.Mutex
	objects map[string]string
	// uploads is by ticket, and writers has the ticket of each object that was published.
	uploads map[string]fakeUpload
	writers map[string]string
	tickets int
	// spoil is how many of the next publishings fail, and spoil their uploads.
	spoil int
}

type fakeUpload struct {
	key, content string
	spoiled      bool
}

func newFakeStore() *fakeStore {
	return &fakeStore{objects: map[string]string{}, uploads: map[string]fakeUpload{}, writers: map[string]string{}}
}

func (*fakeStore) Name() string { return "fake" }

func (s *fakeStore) Open(_, folder string) (storage.Remote, error) {
	return fakeBucket{store: s, root: folder}, nil
}

func (s *fakeStore) lock() (unlock func()) {
	s.mu.Lock()
	return s.mu.Unlock
}

type fakeBucket struct {
	// Bucket is nil. It stands for the methods that a sink does not call.
	storage.Bucket
	store *fakeStore
	root  string
}

func (b fakeBucket) key(name string) string      { return path.Join(b.root, name) }
func (b fakeBucket) Location(name string) string { return "fake://bucket/" + b.key(name) }
func (fakeBucket) Check(context.Context) error   { return nil }

func (b fakeBucket) Create(_ context.Context, name string, write func(io.Writer) error) error {
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	defer b.store.lock()()
	return b.store.put(b.key(name), content.String())
}

func (s *fakeStore) put(key, content string) error {
	if _, taken := s.objects[key]; taken {
		return fs.ErrExist
	}
	s.objects[key] = content
	return nil
}

func (b fakeBucket) Open(_ context.Context, name string) (io.ReadCloser, error) {
	defer b.store.lock()()
	content, ok := b.store.objects[b.key(name)]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(strings.NewReader(content)), nil
}

func (b fakeBucket) Stat(ctx context.Context, name string) (storage.Object, error) {
	_, err := b.Open(ctx, name)
	return storage.Object{Name: name}, err
}

func (b fakeBucket) Delete(_ context.Context, name string) error {
	defer b.store.lock()()
	delete(b.store.objects, b.key(name))
	return nil
}

func (b fakeBucket) names() (names []string) {
	defer b.store.lock()()
	for _, key := range slices.Sorted(maps.Keys(b.store.objects)) {
		if name, ok := strings.CutPrefix(key, b.root+"/"); ok {
			names = append(names, name)
		}
	}
	return names
}

func (b fakeBucket) List(_ context.Context, folder string) ([]string, error) {
	return slices.DeleteFunc(b.names(), func(name string) bool { return path.Dir(name) != folder }), nil
}

func (b fakeBucket) Objects(context.Context, string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for _, name := range b.names() {
			if !yield(storage.Object{Name: name}, nil) {
				return
			}
		}
	}
}

func (b fakeBucket) Stage(_ context.Context, name, source string) (string, error) {
	defer b.store.lock()()
	content, ok := b.store.objects[b.key(source)]
	if !ok {
		return "", fs.ErrNotExist
	}
	b.store.tickets++
	ticket := fmt.Sprint(b.store.tickets)
	b.store.uploads[ticket] = fakeUpload{key: b.key(name), content: content}
	return ticket, nil
}

func (b fakeBucket) IsStaged(_ context.Context, _, ticket string) (bool, error) {
	defer b.store.lock()()
	u, ok := b.store.uploads[ticket]
	if u.spoiled {
		return false, storage.ErrSpoiled
	}
	return ok, nil
}

func (b fakeBucket) Publish(_ context.Context, name, ticket string) error {
	s := b.store
	defer s.lock()()
	u, staged := s.uploads[ticket]
	_, visible := s.objects[b.key(name)]
	switch {
	case visible && s.writers[b.key(name)] == ticket:
		return nil
	case !visible && !staged:
		return errors.New("no such upload")
	case u.spoiled:
		return storage.ErrSpoiled
	case s.spoil > 0:
		s.spoil--
		u.spoiled = true
		s.uploads[ticket] = u
		return storage.ErrSpoiled
	}
	if err := s.put(b.key(name), u.content); err != nil {
		return err
	}
	s.writers[u.key] = ticket
	delete(s.uploads, ticket)
	return nil
}

func (b fakeBucket) Abandon(_ context.Context, name string) error {
	defer b.store.lock()()
	maps.DeleteFunc(b.store.uploads, func(_ string, u fakeUpload) bool { return u.key == b.key(name) })
	return nil
}
