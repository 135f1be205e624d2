package shuffle

import (
	"context"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/weir/weir/internal/task/exchange"
	"github.com/weir/weir/internal/task/message"
)

// local is the service of the workers in one process. A partition is one file of blocks, whose
// offsets and checksums stay in memory. They need not survive a crash, since a staged job starts
// over after one.
type local struct {
	dir string

	mu sync.Mutex
	// halves are the channels that only one end has asked for so far.
	halves   map[ChannelID]*exchange.Channel
	finished map[message.PartitionID][][]block
}

type block struct {
	offset int64
	size   int
	crc    uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Local returns a service for one process, which keeps partitions in dir.
func Local(dir string) Service {
	return &local{dir: dir, halves: map[ChannelID]*exchange.Channel{}, finished: map[message.PartitionID][][]block{}}
}

func (l *local) Channel(id ChannelID) *exchange.Channel {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.halves[id]
	delete(l.halves, id)
	if c == nil {
		c = new(exchange.Channel)
		l.halves[id] = c
	}
	return c
}

func (l *local) path(id message.PartitionID) string {
	return filepath.Join(l.dir, fmt.Sprintf("%d-%d-%d", id.DataSet, id.Producer, id.Attempt))
}

func (l *local) Create(id message.PartitionID, parts int) (Writer, error) {
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.Create(l.path(id))
	if err != nil {
		return nil, err
	}
	return &writer{local: l, id: id, file: f, parts: make([][]block, parts)}, nil
}

func (l *local) Open(_ context.Context, p message.Partition, part int) (Reader, error) {
	id := p.PartitionID
	l.mu.Lock()
	parts := l.finished[id]
	l.mu.Unlock()
	if part < 0 || part >= len(parts) {
		return nil, &Lost{id, fs.ErrNotExist}
	}
	f, err := os.Open(l.path(id))
	if err != nil {
		return nil, &Lost{id, err}
	}
	return &reader{id: id, file: f, blocks: parts[part]}, nil
}

func (l *local) Release(id message.PartitionID) {
	l.mu.Lock()
	delete(l.finished, id)
	l.mu.Unlock()
	_ = os.Remove(l.path(id)) // A file that stays is removed with the scratch folder.
}

type writer struct {
	*local
	id    message.PartitionID
	file  *os.File // file is nil once the partition is finished.
	size  int64
	parts [][]block
}

func (w *writer) Write(part int, data []byte) error {
	w.parts[part] = append(w.parts[part], block{w.size, len(data), crc32.Checksum(data, castagnoli)})
	w.size += int64(len(data))
	_, err := w.file.Write(data)
	return err
}

func (w *writer) Finish() error {
	if err := w.file.Close(); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.file = nil
	w.finished[w.id] = w.parts
	return nil
}

func (w *writer) Close() {
	if w.file != nil {
		_ = w.file.Close() // Nobody will read the file.
		w.Release(w.id)
	}
}

type reader struct {
	id     message.PartitionID
	file   *os.File
	blocks []block
	buf    []byte
}

func (r *reader) Next() ([]byte, error) {
	if len(r.blocks) == 0 {
		return nil, nil
	}
	b := r.blocks[0]
	r.blocks = r.blocks[1:]
	r.buf = slices.Grow(r.buf[:0], b.size)[:b.size]
	if _, err := r.file.ReadAt(r.buf, b.offset); err != nil {
		return nil, &Lost{r.id, fmt.Errorf("read %s: %w", r.file.Name(), err)}
	}
	if crc32.Checksum(r.buf, castagnoli) != b.crc {
		return nil, &Lost{r.id, fmt.Errorf("%s does not match its checksum at byte %d", r.file.Name(), b.offset)}
	}
	return r.buf, nil
}

func (r *reader) Close() { _ = r.file.Close() }
