// Package output publishes files in a folder exactly once, on a disk or in a bucket.
//
// A file is staged, held and visible in turn. A writer stages it out of sight. A commit first
// holds it, then records it in the ledger, and then makes it visible. What the first two mean
// depends on the [medium].
//
// Consumers may take visible files away, so a missing file does not tell whether it
// was published or lost. The ledger does: it vouches only for files that have been held.
//
// There are two writers. A [Writer] appends text to one local file at a time. A [Spooler] takes all
// other cases: it keeps records in a durable spool until a file's worth of them has come together.
package output

import (
	"context"
	"fmt"
	"io"
	"path"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

// Start mirrors the root package's.
type Start struct {
	Job, Sink string
	Lineage   string
	Ancestors []string
	Epoch     uint64
	Resumed   checkpoint.ID
	Rewound   bool
}

// lineages returns the start's own, and then its ancestors.
func (s Start) lineages() []string { return slices.Concat([]string{s.Lineage}, s.Ancestors) }

func (s Start) inherits(lineage string) bool {
	return lineage == s.Lineage || slices.Contains(s.Ancestors, lineage)
}

// A Part is a file that is not visible yet, as far as it is durable.
type Part struct {
	// Name is the one that the file has once it is visible.
	Name string
	Size int64
	// Open says that the writer goes on with the file, and will name it again
	// in every transaction until it is complete.
	Open bool

	// The fields below are zero in the parts of the first release.

	// Dir is the absolute path or the URL of the sink's folder. A spooled part leaves it to its [Spool].
	Dir string
	// Partition is the subfolder in which the file is to appear.
	Partition string
	Period    Period
	// Spooled says that an open part is not a file yet, but Size bytes of records in the spool.
	Spooled bool
	// Ticket is that of a file that is staged in a bucket.
	Ticket string
}

// path returns the name that the file has below the sink's folder once it is visible.
func (p Part) path() string { return path.Join(p.Partition, p.Name) }

// Prepared is what one writer has prepared for one checkpoint.
type Prepared struct {
	Parts []Part
	Spool Spool
	Time  Time
}

// A Txn is a [Prepared] with its origin.
type Txn struct {
	Lineage    string
	Checkpoint checkpoint.ID
	Subtask    int
	Prepared
}

// A Folder is the output folder of one sink, for the length of one call or writer.
type Folder struct {
	Dir string
	// Bulk is nil unless the sink writes something else than text.
	Bulk *Bulk

	ctx context.Context
	// bucket is nil for a local folder. Otherwise it is the folder, and hidden is its [ledgerDir].
	bucket, hidden storage.Bucket
	// beforeChange lets tests fail each change to the medium.
	beforeChange func() error
}

// Open returns the folder at a path or a URL, without I/O.
func Open(ctx context.Context, dir string, bulk *Bulk) (f Folder, err error) {
	f = Folder{Dir: dir, Bulk: bulk, ctx: ctx}
	if !storage.IsURL(dir) {
		return f, nil
	}
	f.bucket, err = storage.OpenBucket(ctx, dir)
	if err == nil {
		f.hidden, err = storage.OpenBucket(ctx, f.bucket.Location(ledgerDir))
	}
	return f, restart.Permanent(err)
}

// A medium is what a folder is kept on: a [disk] or a [bucket].
type medium interface {
	// location returns the folder's path or URL in a form that any process can use.
	location() (string, error)
	// exists reports whether anything may have been written to the folder.
	exists() (bool, error)
	// published yields the names of visible files that may be a run's output. Unless thorough,
	// it leaves out what takes long to list.
	published(thorough bool, yield func(name string) bool) error

	// exclusively runs do, perhaps several times, so that no other change to the ledger comes
	// between its read and its writes.
	exclusively(do func() error) error
	// readLedger returns nil if there is none. The serial is for writeLedger.
	readLedger() (data []byte, serial int, err error)
	// writeLedger replaces the ledger with that serial by one with the next.
	writeLedger(data []byte, serial int) error
	ledgerPath() string

	// stage makes a complete file durable, and fills in the part's size and ticket.
	stage(p *Part, write func(io.Writer) error) error
	// find looks for a part that is staged or held, and notes its presence and where it is. Of a spooled part
	// only a held file counts, since a staged one has records beyond the checkpoint.
	find(p *txnPart) (size int64, err error)
	isVisible(p Part) (bool, error)
	// hold puts a part that has been found out of reach of its writer, and of careless clean-ups.
	// It gives a new ticket to a part that is spoiled.
	hold(p *txnPart) error
	// holdNew is hold for a file that has yet to be written.
	holdNew(p *txnPart, write func(io.Writer) error) error
	// reveal makes held parts visible, in order within each partition.
	reveal(parts []txnPart) error
	// mark creates a marker file, unless it exists.
	mark(name string) error

	// leftovers maps all that is staged or held to the name of its part, and remove removes one.
	leftovers() (map[string]string, error)
	remove(leftover string) error

	// spool returns the storage that has the [spoolDir], and scratchDir a local folder for working files.
	spool() storage.Storage
	scratchDir() string
	// atOnce is how many files to work on side by side.
	atOnce() int
}

func (f Folder) medium() medium {
	if f.bucket != nil {
		return bucket{f}
	}
	return disk{f}
}

// partPrefix is what all parts of one writer start with.
func partPrefix(s Start, subtask int) string {
	return fmt.Sprintf("part-%s-%06d-%04d-", s.Lineage, s.Epoch, subtask)
}

func partName(s Start, subtask, counter int, extension string) string {
	return fmt.Sprintf("%s%09d%s", partPrefix(s, subtask), counter, extension)
}

// partPattern captures the lineage, the epoch, the subtask and the counter.
var partPattern = regexp.MustCompile(`^part-([a-z0-9]+)-(\d+)-(\d+)-(\d+)\.\w+(?:\.gz|\.zst)?$`)

// lineageOf returns the lineage that wrote a part. It is empty for any other name.
func lineageOf(name string) string {
	if m := partPattern.FindStringSubmatch(name); m != nil {
		return m[1]
	}
	return ""
}

// epochOf returns the epoch in which a part's writer started.
func epochOf(name string) (epoch uint64) {
	if m := partPattern.FindStringSubmatch(name); m != nil {
		epoch, _ = strconv.ParseUint(m[2], 10, 64)
	}
	return epoch
}

// subtaskOf returns the subtask that wrote a part.
func subtaskOf(name string) (subtask int) {
	if m := partPattern.FindStringSubmatch(name); m != nil {
		subtask, _ = strconv.Atoi(m[3])
	}
	return subtask
}

// cutCounter divides the name of a part into its writer's prefix and its counter.
func cutCounter(name string) (prefix string, counter int) {
	m := partPattern.FindStringSubmatchIndex(name)
	if m == nil {
		return "", 0
	}
	counter, _ = strconv.Atoi(name[m[8]:m[9]])
	return name[:m[8]], counter
}

func (f Folder) refusef(format string, args ...any) error {
	return restart.Permanent(fmt.Errorf("%s: %s", f.Dir, fmt.Sprintf(format, args...)))
}

// forEach calls do with each number below n, several at a time if the medium gains by it. After an
// error it starts no more.
func (f Folder) forEach(n int, do func(i int) error) error {
	g, failed := errgroup.WithContext(context.Background())
	g.SetLimit(f.medium().atOnce())
	for i := range n {
		g.Go(func() error {
			if err := failed.Err(); err != nil {
				return err
			}
			return f.guarded(func() error { return do(i) })
		})
	}
	return g.Wait()
}

// guarded turns a panic into an error. The job guards only the goroutines that it
// has started, and a bulk format or a store may be anyone's.
func (f Folder) guarded(do func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%s: panic: %v\n%s", f.Dir, value, debug.Stack())
		}
	}()
	return do()
}

// change makes one change to the medium.
func (f Folder) change(do func() error) error {
	if f.beforeChange != nil {
		if err := f.beforeChange(); err != nil {
			return err
		}
	}
	return do()
}
