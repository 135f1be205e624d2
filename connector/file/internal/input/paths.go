package input

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/weir/weir/restart"
)

// A place is what the user's path stands for: a file, a folder or a glob.
// Checkpoints name files relative to its root, so its spelling does not matter.
type place struct {
	kind placeKind
	path string
	root string
}

type placeKind int

const (
	oneFile placeKind = iota // also a path that does not exist
	folder
	glob
)

func resolve(path string) place {
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		return place{kind: folder, path: path, root: path}
	case err == nil || !isPattern(path):
		return place{kind: oneFile, path: path, root: filepath.Dir(path)}
	}
	root := path
	for isPattern(root) {
		root = filepath.Dir(root)
	}
	return place{kind: glob, path: path, root: root}
}

func isPattern(path string) bool { return strings.ContainsAny(path, "*?[") }

// locate returns the path of the file that a checkpoint calls name.
func (p place) locate(name string) string {
	if p.kind == oneFile {
		return p.path // it may be a link with a name of its own
	}
	return filepath.Join(p.root, filepath.FromSlash(name))
}

// An entry is a file that a listing found.
type entry struct {
	name, path string
	info       os.FileInfo
}

// list returns the files in order of name. reads picks those of a folder.
func (p place) list(reads func(name string) bool) ([]entry, error) {
	paths, err := p.candidates(reads)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, path := range paths {
		name, err := filepath.Rel(p.root, path)
		if err != nil {
			return nil, err
		}
		name = filepath.ToSlash(name)
		if p.kind != oneFile && strings.Contains("/"+name, "/.") {
			continue
		}
		switch info, err := os.Stat(path); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case info.Mode().IsRegular():
			entries = append(entries, entry{name: name, path: path, info: info})
		case p.kind == oneFile && !info.IsDir():
			return nil, restart.Permanent(fmt.Errorf("%s is a pipe or device, which cannot be read again after a failure; save it to a file", path))
		}
	}
	return entries, nil
}

func (p place) candidates(reads func(name string) bool) (paths []string, err error) {
	switch p.kind {
	case glob:
		if paths, err = filepath.Glob(p.path); err != nil {
			err = restart.Permanent(fmt.Errorf("%s: %w", p.path, err))
		}
	case folder:
		var children []os.DirEntry
		children, err = os.ReadDir(p.path)
		for _, child := range children {
			if reads(child.Name()) {
				paths = append(paths, filepath.Join(p.path, child.Name()))
			}
		}
	case oneFile:
		paths = []string{p.path}
	}
	return paths, err
}

func (p place) nothingFound() error {
	message := map[placeKind]string{
		oneFile: "%s: no such file or folder",
		folder:  "%s: the folder holds no input files; subfolders, dot files and other formats are not read",
		glob:    "%s: no file matches",
	}[p.kind]
	return restart.Permanent(fmt.Errorf(message, p.path))
}
