// Package location handles the names that users give to checkpoints and savepoints:
// local paths, and URLs such as s3://bucket/prefix, which package filepath would mangle.
package location

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// schemePattern asks for only one slash, so that a URL that has been cleaned as a path is refused
// and does not become a folder. It asks for two letters, since one is a Windows drive.
var schemePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]+:/`)

// IsURL reports whether a location is meant as a URL, be it valid or not.
func IsURL(location string) bool { return schemePattern.MatchString(location) }

// A URL names an object or a folder of a remote store.
type URL struct {
	Scheme, Host string
	// Path satisfies [fs.ValidPath]. As for the AWS tools, it has no escapes.
	Path string
}

// Parse takes a URL apart. Its errors name only the scheme: the rest may be secret.
func Parse(location string) (URL, error) {
	scheme, rest, _ := strings.Cut(location, ":")
	rest, slashes := strings.CutPrefix(rest, "//")
	host, name, _ := strings.Cut(rest, "/")
	u := URL{strings.ToLower(scheme), host, strings.TrimRight(name, "/")}
	if u.Path == "" {
		u.Path = "."
	}
	var err error
	switch {
	// A password may have a slash in it, which ends the host early.
	case strings.Contains(host, "@") || strings.Contains(host, ":") && strings.Contains(name, "@"):
		err = errors.New("must not hold a user or a password; credentials go into the environment or the scheme's options")
	case strings.ContainsAny(rest, "?#"):
		err = errors.New("must not have a query or a fragment; settings go into the environment or the scheme's options")
	case !slashes || host == "":
		err = fmt.Errorf("must have the form %s://bucket/prefix", u.Scheme)
	case !fs.ValidPath(u.Path):
		err = errors.New(`must be UTF-8, and have no empty, "." or ".." element`)
	default:
		return u, nil
	}
	return URL{}, fmt.Errorf("the %s:// URL %w", u.Scheme, err)
}

// Join returns the URL of name, which may lead upwards as far as the host.
func (u URL) Join(name string) URL {
	u.Path = path.Join(".", path.Join("/", u.Path, name))
	return u
}

func (u URL) String() string { return u.Scheme + "://" + path.Join(u.Host, u.Path) }

// Abs returns the location of name within a folder, in a form that does not depend on
// the working folder.
func Abs(folder, name string) (string, error) {
	if !IsURL(folder) {
		return filepath.Abs(filepath.Join(folder, name))
	}
	u, err := Parse(folder)
	if err != nil {
		return "", err
	}
	return u.Join(name).String(), nil
}

// Inside reports whether a location is below a folder.
func Inside(location, folder string) bool {
	location, err := Abs(location, ".")
	folder, err2 := Abs(folder, ".")
	if IsURL(location) || IsURL(folder) {
		return errors.Join(err, err2) == nil && strings.HasPrefix(location, folder+"/")
	}
	rel, err3 := filepath.Rel(folder, location)
	return errors.Join(err, err2, err3) == nil && rel != "." && filepath.IsLocal(rel)
}
