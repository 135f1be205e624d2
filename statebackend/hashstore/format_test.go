package hashstore

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/weir/weir/statebackend"
)

var write = flag.Bool("write", false, "write the folder of a new format version")

// fixtureWrites leave each kind of partition with two runs, of which the newer has a filter and deletes.
func fixtureWrites() (writes [2][]statebackend.Entry) {
	for n := range 200 {
		key := keyOf(n%2, n/2%2, n)
		writes[0] = append(writes[0], statebackend.Entry{Key: key, Value: fmt.Append(nil, "old ", n)})
		if n%7 == 0 {
			writes[1] = append(writes[1], statebackend.Entry{Key: key, Value: fmt.Append(nil, "new ", n), Delete: n%3 == 0})
		}
	}
	return writes
}

// The folders in testdata are never written again once a release has them.
func TestStoredVersionsOpen(t *testing.T) {
	want := newRig(t, tiny())
	for _, entries := range fixtureWrites() {
		must(t, want.write(entries...))
	}
	if *write {
		dir := filepath.Join("testdata", fmt.Sprint("v", version))
		must(t, os.Mkdir(dir, 0o777))
		for name, f := range want.save().files {
			must(t, os.WriteFile(filepath.Join(dir, name), f.content, 0o666))
		}
	}
	for v := 2; v <= version; v++ {
		o := options(t)
		must(t, os.CopyFS(o.Dir, os.DirFS(filepath.Join("testdata", fmt.Sprint("v", v)))))
		opened, err := New().Open(o)
		must(t, err)
		r := &rig{opened.(*store), t, want.model}
		must(t, r.read())
		for _, p := range r.partitions.Values() {
			if len(p.runs) != 2 || p.runs[1].FilterWords == 0 || p.runs[1].Deletes == 0 {
				t.Errorf("in version %d, partition %x lacks a newer run with a filter and deletes", v, p.id)
			}
		}
		must(t, r.Close())
	}
}
