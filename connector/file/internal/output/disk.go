package output

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/weir/weir/storage"
)

// A disk is a local folder. A staged file has a dot in front of its name. A held one is in the
// ledger's folder, out of reach of whatever cleans up dot files.
type disk struct{ Folder }

const heldSuffix = ".held"

func (d disk) inLedgerDir(name string) string { return filepath.Join(d.Dir, ledgerDir, name) }
func (d disk) visible(p Part) string          { return filepath.Join(d.Dir, filepath.FromSlash(p.path())) }
func (d disk) staged(name string) string      { return filepath.Join(d.Dir, "."+name) }

// held has a name that no pattern for parts or their extensions matches.
func (d disk) held(name string) string {
	return d.inLedgerDir(strings.TrimPrefix(name, "part-") + heldSuffix)
}

func (d disk) location() (string, error) { return filepath.Abs(d.Dir) }
func (d disk) ledgerPath() string        { return d.inLedgerDir("ledger.json") }
func (d disk) scratchDir() string        { return d.inLedgerDir(".") }
func (d disk) spool() storage.Storage    { return storage.Dir(d.inLedgerDir(".")) }
func (disk) atOnce() int                 { return 1 }

func (d disk) exists() (bool, error) {
	info, err := os.Stat(d.Dir)
	if err == nil && !info.IsDir() {
		return false, d.refusef("this is a file, but output goes to a folder")
	}
	return isThere(err)
}

// isThere turns the error of a look at a file into whether that exists.
func isThere(err error) (bool, error) {
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (d disk) published(thorough bool, yield func(string) bool) error {
	return fs.WalkDir(os.DirFS(d.Dir), ".", func(name string, e fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case name == ".":
		case !yield(name):
			return fs.SkipAll
		case e.IsDir() && (!thorough || !isPartition(name)):
			return fs.SkipDir
		}
		return nil
	})
}

func (d disk) exclusively(do func() error) error {
	if err := d.mkdir(d.inLedgerDir(".")); err != nil {
		return err
	}
	lock := flock.New(d.inLedgerDir("lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	return errors.Join(do(), lock.Unlock())
}

func (d disk) readLedger() ([]byte, int, error) {
	data, err := os.ReadFile(d.ledgerPath())
	_, err = isThere(err)
	return data, 0, err
}

// writeLedger syncs the ledger's folder, and with it the names of the held files.
func (d disk) writeLedger(data []byte, _ int) error {
	return d.replace(d.ledgerPath(), func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// replace gives a file in the ledger's folder, or a staged one, new contents in one durable step.
func (d disk) replace(path string, write func(io.Writer) error) error {
	draft := d.inLedgerDir("draft")
	if _, err := d.writeFile(draft, os.O_TRUNC, write); err != nil {
		return err
	}
	if err := d.rename(draft, path); err != nil {
		return err
	}
	return d.sync(filepath.Dir(path))
}

// writeFile makes the contents of a file durable, but not its name.
func (d disk) writeFile(path string, flag int, write func(io.Writer) error) (size int64, _ error) {
	err := d.change(func() error {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o666)
		if err != nil {
			return err
		}
		w := bufio.NewWriterSize(counted{file, &size}, flushBytes)
		if err := write(w); err != nil {
			return errors.Join(err, file.Close())
		}
		return errors.Join(w.Flush(), file.Sync(), file.Close())
	})
	return size, err
}

func (d disk) stage(p *Part, write func(io.Writer) error) (err error) {
	p.Size, err = d.writeFile(d.staged(p.Name), os.O_EXCL, write)
	if err != nil {
		return err
	}
	return d.sync(d.Dir)
}

func (d disk) find(p *txnPart) (size int64, _ error) {
	paths := []string{d.staged(p.Name), d.held(p.Name)}
	if p.Spooled {
		paths = paths[1:]
	}
	for _, path := range paths {
		info, err := os.Stat(path)
		if found, err := isThere(err); err != nil {
			return 0, err
		} else if found {
			p.presence = ready
			p.foundAt = path
			return info.Size(), nil
		}
	}
	return 0, nil
}

func (d disk) isVisible(p Part) (bool, error) {
	_, err := os.Lstat(d.visible(p))
	return isThere(err)
}

func (d disk) hold(p *txnPart) error {
	if p.Open && !p.Spooled {
		// To truncate the file would not do: its writer may be in a frozen process, and write on when
		// that wakes.
		if err := d.replace(p.foundAt, func(w io.Writer) error { return copyStart(w, p.foundAt, p.Size) }); err != nil {
			return err
		}
	}
	return d.rename(p.foundAt, d.held(p.Name))
}

func copyStart(w io.Writer, path string, size int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	_, err = io.CopyN(w, file, size)
	return errors.Join(err, file.Close())
}

func (d disk) holdNew(p *txnPart, write func(io.Writer) error) error {
	p.foundAt = d.held(p.Name)
	return d.replace(p.foundAt, write)
}

func (d disk) reveal(parts []txnPart) error {
	// The top folder is synced also if nothing is renamed: an earlier try may have failed at that step.
	folders := map[string]bool{filepath.Clean(d.Dir): true}
	for _, p := range parts {
		folder := filepath.Dir(d.visible(p.Part))
		folders[folder] = true
		if err := d.mkdir(folder); err != nil {
			return err
		}
		if err := d.rename(d.held(p.Name), d.visible(p.Part)); err != nil {
			// A consumer may have removed the partition just now, which a second try cures.
			if _, statErr := os.Stat(d.held(p.Name)); errors.Is(statErr, fs.ErrNotExist) {
				return d.refusef("%s was deleted as it was being published, and its records are lost; leave %s alone", p.Name, ledgerDir)
			}
			return err
		}
	}
	for folder := range folders {
		if _, err := isThere(d.sync(folder)); err != nil {
			return err
		}
	}
	return d.sync(d.inLedgerDir("."))
}

func (d disk) mark(name string) error {
	path := filepath.Join(d.Dir, filepath.FromSlash(name))
	if err := d.mkdir(filepath.Dir(path)); err != nil {
		return err
	}
	if _, err := d.writeFile(path, 0, func(io.Writer) error { return nil }); err != nil {
		return err
	}
	return d.sync(filepath.Dir(path))
}

func (d disk) leftovers() (map[string]string, error) {
	staged, stagedErr := os.ReadDir(d.Dir)
	held, heldErr := os.ReadDir(d.inLedgerDir("."))
	paths := map[string]string{}
	for _, e := range staged {
		if strings.HasPrefix(e.Name(), ".part-") {
			paths[d.staged(e.Name()[1:])] = e.Name()[1:]
		}
	}
	for _, e := range held {
		if rest, ok := strings.CutSuffix(e.Name(), heldSuffix); ok {
			paths[d.held("part-"+rest)] = "part-" + rest
		}
	}
	return paths, errors.Join(stagedErr, heldErr)
}

func (d disk) remove(path string) error {
	return d.change(func() error { return os.Remove(path) })
}

func (d disk) rename(from, to string) error {
	return d.change(func() error { return os.Rename(from, to) })
}

// sync makes a file or the entries of a folder durable.
func (d disk) sync(path string) error {
	return d.change(func() error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close())
	})
}

// mkdir creates a folder and its parents, durably.
func (d disk) mkdir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := d.mkdir(parent); err != nil {
			return err
		}
	}
	if err := d.change(func() error { return os.MkdirAll(dir, 0o777) }); err != nil {
		return err
	}
	return d.sync(parent)
}
