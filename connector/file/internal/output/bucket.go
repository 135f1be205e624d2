package output

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/storage"
)

// A bucket is a folder in an object store, which has neither locks nor renames.
//
// A staged file is an object in the uploadsDir, its source, and an upload of a copy that has not been completed.
// It counts as held too. An upload can be completed only once, so one that is still there has not been published.
// The source stays until then, because a store may spoil or drop an upload. The ticket names both. It is in
// the transaction or, if the part has been staged after that was made, in the ledger.
//
// Each version of the ledger is an object of its own, so of two who would write the next, one fails.
type bucket struct{ Folder }

// These are the folders in the [ledgerDir] of a bucket.
const (
	ledgersDir = "ledger"
	uploadsDir = "uploads"
)

// A note is kept in the uploadsDir for each part that may have uploads. A store charges for an upload that
// a crash has cut off, but lists it with no object.
type note struct {
	// Path is the name that the uploads are for.
	Path string `json:"path"`
}

// These follow the name of a part in those of its note and its sources. A source's name ends with
// a random text, since a recovery may write the part again with other contents.
const (
	noteSuffix = ".note"
	sourceMark = ".source-"
)

// uploadsName returns a name that no pattern for parts or their extensions matches.
func uploadsName(p Part, suffix string) string {
	return path.Join(uploadsDir, strings.TrimPrefix(p.Name, "part-")+suffix)
}

// cutTicket divides a part's ticket into the name of its source and the store's own ticket.
func cutTicket(p Part) (source, upload string) {
	source, upload, _ = strings.Cut(p.Ticket, " ")
	return source, upload
}

func sourceOf(p Part) string {
	source, _ := cutTicket(p)
	return source
}

// errRaced says that another has written the ledger since it was read.
var errRaced = errors.New("others keep changing the ledger")

// maxRaces is ample for all subtasks of a sink to start at once.
const maxRaces = 100

func (b bucket) location() (string, error) { return b.bucket.Location("."), nil }
func (b bucket) ledgerPath() string        { return b.hidden.Location(ledgersDir) }
func (b bucket) scratchDir() string        { return os.TempDir() }
func (b bucket) spool() storage.Storage    { return b.hidden }
func (bucket) atOnce() int                 { return 16 }

// exists goes by the ledger, which a writer makes before all else.
func (b bucket) exists() (bool, error) {
	ledgers, err := b.hidden.List(b.ctx, ledgersDir)
	return len(ledgers) > 0, err
}

func (b bucket) published(thorough bool, yield func(string) bool) error {
	if !thorough {
		return nil
	}
	for o, err := range b.bucket.Objects(b.ctx, ".") {
		if folder := path.Dir(o.Name); err != nil || (folder == "." || isPartition(folder)) && !yield(o.Name) {
			return err
		}
	}
	return nil
}

func (bucket) exclusively(do func() error) error { return retryRaces(do) }

func retryRaces(do func() error) (err error) {
	for range maxRaces {
		err = do()
		if !errors.Is(err, errRaced) {
			break
		}
	}
	return err
}

func ledgerName(serial int) string { return fmt.Sprintf("%s/%020d", ledgersDir, serial) }

func (b bucket) readLedger() (data []byte, serial int, _ error) {
	err := retryRaces(func() error {
		names, err := b.hidden.List(b.ctx, ledgersDir)
		if err != nil || len(names) == 0 {
			return err
		}
		newest := names[len(names)-1]
		serial, err = strconv.Atoi(path.Base(newest))
		if err != nil {
			return b.refusef("%s is not a ledger; remove it", b.hidden.Location(newest))
		}
		data, err = b.read(newest)
		if errors.Is(err, fs.ErrNotExist) {
			return errRaced
		}
		return err
	})
	return data, serial, err
}

func (b bucket) writeLedger(data []byte, serial int) error {
	if serial == 0 {
		if err := b.hidden.Check(b.ctx); err != nil {
			return err
		}
	}
	name := ledgerName(serial + 1)
	if err := b.create(b.hidden, name, data); errors.Is(err, fs.ErrExist) {
		return errRaced
	} else if err != nil {
		return err
	}
	// The name may have been free only because it was so old.
	names, err := b.hidden.List(b.ctx, ledgersDir)
	if err != nil {
		return err
	}
	if len(names) == 0 || names[len(names)-1] != name {
		return errRaced
	}
	for _, older := range names[:len(names)-1] {
		if err := b.delete(older); err != nil {
			return err
		}
	}
	return nil
}

func (b bucket) stage(p *Part, write func(io.Writer) error) error {
	p.Size = 0
	source := uploadsName(*p, sourceMark+rand.Text())
	err := b.change(func() error {
		return b.hidden.Create(b.ctx, source, func(w io.Writer) error { return write(counted{w, &p.Size}) })
	})
	if err != nil {
		return err
	}
	return b.upload(p, source)
}

// upload gives a part a new ticket.
func (b bucket) upload(p *Part, source string) error {
	if err := b.writeNote(*p); err != nil {
		return err
	}
	return b.change(func() error {
		upload, err := b.bucket.Stage(b.ctx, p.path(), path.Join(ledgerDir, source))
		p.Ticket = source + " " + upload
		return err
	})
}

func (b bucket) find(p *txnPart) (size int64, _ error) {
	if p.Ticket == "" {
		return 0, nil // It is only in the spool, or was written to a disk.
	}
	source, upload := cutTicket(p.Part)
	staged, err := b.bucket.IsStaged(b.ctx, p.path(), upload)
	switch {
	case errors.Is(err, storage.ErrSpoiled):
		p.presence = spoiled
	case err != nil:
		return 0, err
	case staged:
		p.presence = ready
	default:
		_, err := b.hidden.Stat(b.ctx, source)
		hasSource, err := isThere(err)
		if hasSource {
			p.presence = sourceOnly
		}
		return 0, err
	}
	p.foundAt = "its unfinished upload"
	return p.Size, nil
}

// askIfTaken is the error for a part of which only the source is left, although its publishing may have begun.
// It allows a restart, since MinIO also misses an upload while it is completing it for a client that has gone.
func (f Folder) askIfTaken(p Part) error {
	source := f.hidden.Location(sourceOf(p))
	return fmt.Errorf("%s: the commit of %s was cut off, and neither that file nor its upload exists now; "+
		"if a consumer has taken the file, delete %s; if not, the store has dropped the upload, so copy %[3]s to %s",
		f.Dir, p.path(), source, f.bucket.Location(p.path()))
}

func (b bucket) isVisible(p Part) (bool, error) {
	_, err := b.bucket.Stat(b.ctx, p.path())
	return isThere(err)
}

func (b bucket) hold(p *txnPart) error {
	if p.presence != spoiled {
		return nil
	}
	return b.upload(&p.Part, sourceOf(p.Part))
}

func (b bucket) holdNew(p *txnPart, write func(io.Writer) error) error {
	staged := p.Part
	err := b.stage(&staged, write)
	p.Ticket = staged.Ticket
	return err
}

func (b bucket) reveal(parts []txnPart) error {
	byPartition := map[string][]txnPart{}
	for _, p := range parts {
		byPartition[p.Partition] = append(byPartition[p.Partition], p)
	}
	partitions := slices.Sorted(maps.Keys(byPartition))
	return b.forEach(len(partitions), func(i int) error {
		for _, p := range byPartition[partitions[i]] {
			if err := b.revealOne(p.Part); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b bucket) revealOne(p Part) error {
	source, upload := cutTicket(p)
	if err := b.change(func() error { return b.bucket.Publish(b.ctx, p.path(), upload) }); err != nil {
		return err
	}
	if err := b.delete(source); err != nil {
		return err
	}
	return b.dropUploads(uploadsName(p, noteSuffix), p.path())
}

// dropUploads abandons all uploads for a visible name, and then deletes their note.
func (b bucket) dropUploads(note, visible string) error {
	if err := b.change(func() error { return b.bucket.Abandon(b.ctx, visible) }); err != nil {
		return err
	}
	return b.delete(note)
}

func (b bucket) mark(name string) error {
	if err := b.create(b.bucket, name, nil); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (b bucket) leftovers() (map[string]string, error) {
	objects, err := b.hidden.List(b.ctx, uploadsDir)
	names := map[string]string{}
	for _, name := range objects {
		stem, _, _ := strings.Cut(strings.TrimSuffix(path.Base(name), noteSuffix), sourceMark)
		names[name] = "part-" + stem
	}
	return names, err
}

func (b bucket) remove(leftover string) error {
	if strings.Contains(leftover, sourceMark) {
		return b.delete(leftover)
	}
	n, found, err := b.readNote(leftover)
	if !found {
		return err
	}
	return b.dropUploads(leftover, n.Path)
}

// writeNote leaves a note that is there already as it is.
func (b bucket) writeNote(p Part) error {
	text, err := json.Marshal(note{p.path()})
	if err == nil {
		err = b.create(b.hidden, uploadsName(p, noteSuffix), text)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func (b bucket) readNote(name string) (n note, found bool, _ error) {
	text, err := b.read(name)
	if found, err := isThere(err); !found {
		return n, false, err
	}
	if json.Unmarshal(text, &n) != nil {
		return n, false, b.refusef("%s is damaged; remove it", b.hidden.Location(name))
	}
	return n, true, nil
}

// read and delete are for the objects in the [ledgerDir].
func (b bucket) read(name string) ([]byte, error) {
	r, err := b.hidden.Open(b.ctx, name)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(r)
	return data, errors.Join(err, r.Close())
}

func (b bucket) delete(name string) error {
	return b.change(func() error { return b.hidden.Delete(b.ctx, name) })
}

func (b bucket) create(in storage.Storage, name string, data []byte) error {
	return b.change(func() error {
		return in.Create(b.ctx, name, func(w io.Writer) error {
			_, err := w.Write(data)
			return err
		})
	})
}
