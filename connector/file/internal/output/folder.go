// Package output publishes files in a folder exactly once.
//
// A file has three names in turn. A writer stages it under one that starts with a
// dot. A commit first moves it into the ledger's folder, where it is held, then
// records it in the ledger, and then renames it to its visible name.
//
// Consumers may take visible files away, so a missing file does not tell whether it
// was published or lost. The ledger does: it vouches only for files that have been
// held, and those are out of reach of whatever cleans up dot files.
package output

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/restart"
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

func (s Start) inherits(lineage string) bool {
	return lineage == s.Lineage || slices.Contains(s.Ancestors, lineage)
}

// A Part is a staged file, as far as it is durable.
type Part struct {
	// Name is the one that the file has once it is visible.
	Name string
	Size int64
	// Open says that the writer goes on with the file, and will name it again
	// in every transaction until it is complete.
	Open bool
	// Dir is the absolute path of its folder. The first release left it empty.
	Dir string
}

// A Txn is the parts that one writer prepared for one checkpoint.
type Txn struct {
	Lineage    string
	Checkpoint checkpoint.ID
	Parts      []Part
}

// A Folder is the output folder of one sink.
type Folder struct {
	Dir string
	// beforeChange lets tests fail each change to the file system.
	beforeChange func() error
}

func partName(s Start, subtask, counter int, extension string) string {
	return fmt.Sprintf("part-%s-%06d-%04d-%09d%s", s.Lineage, s.Epoch, subtask, counter, extension)
}

// partPattern captures the lineage, the epoch and the subtask.
var partPattern = regexp.MustCompile(`^part-([a-z0-9]+)-(\d+)-(\d+)-\d+\.\w+(?:\.gz|\.zst)?$`)

func (f Folder) visible(name string) string { return filepath.Join(f.Dir, name) }
func (f Folder) staged(name string) string  { return filepath.Join(f.Dir, "."+name) }

// held has a name that no pattern for parts or their extensions matches.
func (f Folder) held(name string) string {
	return filepath.Join(f.Dir, ledgerDir, strings.TrimPrefix(name, "part-")+heldSuffix)
}

const heldSuffix = ".held"

// subtaskOf returns the subtask that wrote a part.
func subtaskOf(name string) (subtask int) {
	if m := partPattern.FindStringSubmatch(name); m != nil {
		subtask, _ = strconv.Atoi(m[3])
	}
	return subtask
}

func (f Folder) refusef(format string, args ...any) error {
	return restart.Permanent(fmt.Errorf("%s: %s", f.Dir, fmt.Sprintf(format, args...)))
}

// change makes one change to the file system.
func (f Folder) change(do func() error) error {
	if f.beforeChange != nil {
		if err := f.beforeChange(); err != nil {
			return err
		}
	}
	return do()
}

func (f Folder) rename(from, to string) error {
	return f.change(func() error { return os.Rename(from, to) })
}

// sync makes a file or the entries of a folder durable.
func (f Folder) sync(path string) error {
	return f.change(func() error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close())
	})
}

// mkdir creates a folder and its parents, durably.
func (f Folder) mkdir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := f.mkdir(parent); err != nil {
			return err
		}
	}
	if err := f.change(func() error { return os.MkdirAll(dir, 0o777) }); err != nil {
		return err
	}
	return f.sync(parent)
}
