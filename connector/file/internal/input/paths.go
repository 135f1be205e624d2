package input

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/weir/weir/restart"
)

// A place is what the user's path stands for: a file, a folder or a glob.
// Checkpoints name files relative to its root, so its spelling does not matter.
type place struct {
	kind placeKind
	path string
	root string
	// pattern matches the names of a glob's files.
	pattern string
	// target is the name in root of the one file, which differs if path is a link.
	target string
}

type placeKind int

const (
	oneFile placeKind = iota // also a path that does not exist
	folder
	glob
)

// literalBraces keeps braces as what they are in most file names.
var literalBraces = strings.NewReplacer("{", "[{]", "}", "[}]")

func resolve(path string) place {
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		return place{kind: folder, path: path, root: path}
	case err == nil || !isPattern(path):
		// A log is rotated beside its real self.
		target := followLinks(filepath.Clean(path))
		return place{kind: oneFile, path: path, root: filepath.Dir(target), target: filepath.Base(target)}
	}
	root, pattern := filepath.Clean(path), ""
	for isPattern(root) {
		root, pattern = filepath.Dir(root), filepath.Base(root)+"/"+pattern
	}
	return place{kind: glob, path: path, root: root, pattern: literalBraces.Replace(strings.TrimSuffix(pattern, "/"))}
}

func isPattern(path string) bool { return strings.ContainsAny(path, "*?[") }

// followLinks returns the path that a link leads to, even if nothing is there just now.
func followLinks(path string) string {
	const maxLinks = 40 // as in Linux
	for range maxLinks {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			dir, err := filepath.EvalSymlinks(filepath.Dir(path))
			if err != nil {
				break
			}
			target = filepath.Join(dir, target)
		}
		path = target
	}
	return path
}

// only returns the name by which checkpoints know the one file.
func (p place) only() string { return filepath.Base(p.path) }

// locate returns the path of the file with a name.
func (p place) locate(name string) string {
	if p.kind == oneFile && name == p.only() {
		return p.path
	}
	return filepath.Join(p.root, filepath.FromSlash(name))
}

// home returns the name under which to expect the file of a position.
func (p place) home(at Position) string {
	if p.kind == oneFile && at.MovedTo == "" {
		return p.only() // an earlier run may have reached it by another path
	}
	return at.home()
}

// matches reports whether a glob, or a path to one file, stands for a name.
func (p place) matches(name string) bool {
	if p.kind == oneFile {
		return name == p.only()
	}
	return doublestar.MatchUnvalidated(p.pattern, name)
}

// reaches reports whether there can be input in a subfolder.
func (p place) reaches(subfolder string) bool {
	if p.kind != glob {
		return p.kind == folder
	}
	parts := strings.Split(p.pattern, "/")
	depth := strings.Count(subfolder, "/") + 1
	if i := slices.Index(parts, "**"); i >= 0 && i < depth {
		depth = i + 1
	} else if depth >= len(parts) {
		return false
	}
	return doublestar.MatchUnvalidated(strings.Join(parts[:depth], "/"), subfolder)
}

// recursive reports whether the input is in subfolders that the user has not spelled out.
func (p place) recursive() bool {
	return p.kind == folder || slices.Contains(strings.Split(p.pattern, "/"), "**")
}

// wantsMarkers reports whether a glob asks for names that start with an underscore.
func (p place) wantsMarkers() bool { return strings.Contains("/"+p.pattern, "/_") }

// logsOf returns the names of the logs that a file could be an older generation of.
func (p place) logsOf(name string) []string {
	logs := rotatedFrom(name)
	if i := slices.Index(logs, p.target); i >= 0 {
		logs[i] = p.only()
	}
	return logs
}

func (p place) nothingFound(warnings []string) error {
	message := map[placeKind]string{
		oneFile: "no such file or folder",
		folder:  "the folder holds no input files",
		glob:    "no file matches",
	}[p.kind]
	return restart.Permanent(fmt.Errorf("%s: %s", p.path, strings.Join(slices.Insert(warnings, 0, message), "; ")))
}
