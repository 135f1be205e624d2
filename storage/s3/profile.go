package s3

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"gopkg.in/ini.v1"
)

// A profile is what the shared config and credentials files say under one name.
type profile struct {
	name string
	// values has a nested setting as "s3.endpoint_url".
	values map[string]string
}

// readProfile returns the named profile, which must exist, or else the default one.
func readProfile(name string) (profile, error) {
	p := profile{cmp.Or(name, "default"), map[string]string{}}
	config, configErr := readSharedFile("AWS_CONFIG_FILE", "config")
	keys, keysErr := readSharedFile("AWS_SHARED_CREDENTIALS_FILE", "credentials")
	if err := errors.Join(configErr, keysErr); err != nil {
		return p, err
	}
	found := p.add(config, "profile "+p.name) || p.name == "default" && p.add(config, p.name)
	if services := p.values["services"]; services != "" {
		p.add(config, "services "+services)
	}
	if found = p.add(keys, p.name) || found; !found && p.name != "default" {
		return p, fmt.Errorf("there is no AWS profile %q in the shared config and credentials files", name)
	}
	return p, nil
}

// add takes the settings of a section, and reports whether there is one.
func (p profile) add(file *ini.File, name string) bool {
	section, err := file.GetSection(name)
	if err != nil {
		return false
	}
	for _, key := range section.Keys() {
		p.values[key.Name()] = key.Value()
		for _, line := range key.NestedValues() {
			name, value, _ := strings.Cut(line, "=")
			p.values[key.Name()+"."+strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	return true
}

func readSharedFile(variable, name string) (*ini.File, error) {
	path := os.Getenv(variable)
	named := path != ""
	if home, err := os.UserHomeDir(); !named && err == nil {
		path = filepath.Join(home, ".aws", name)
	}
	// A container's user often has a home folder that it cannot read.
	text, err := os.ReadFile(path)
	if named && err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	file, err := ini.LoadSources(ini.LoadOptions{AllowNestedValues: true}, text)
	if err != nil {
		// The parser's error quotes the line, which may be a key.
		return nil, fmt.Errorf("%s has a line that is neither a [section] nor a name = value", path)
	}
	return file, nil
}
