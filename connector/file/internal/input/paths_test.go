package input

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// tree makes files with the column a, whose only cell is the given one.
func tree(t *testing.T, dir string, cells map[string]string) {
	t.Helper()
	for name, cell := range cells {
		must(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o777))
		write(t, dir, name, "a\n"+cell+"\n")
	}
}

func (j *job[T]) expectWarnings(t tester, want ...string) {
	t.Helper()
	if !slices.EqualFunc(j.warnings, want, strings.Contains) {
		t.Fatalf("got the warnings\n%s\nwant\n%s", strings.Join(j.warnings, "\n"), strings.Join(want, "\n"))
	}
	j.warnings = nil
}

func TestPaths(t *testing.T) {
	dir := t.TempDir()
	tree(t, dir, map[string]string{
		"1.csv": "1", "[3].csv": "3", ".hidden.csv": "hidden", "notes.md": "notes", "_4.csv": "4", "old.csv.1": "5",
		"sub/6.csv": "6", "sub/_day=1/7.csv": "7", "sub/deep/er/8.csv": "8", "{a,b}/9.csv": "9",
		"weir-scratch-notes/10.csv": "10", "weir-scratch-123/x.csv": "scratch",
		"sub/.git/x.csv": "hidden", "sub/_temporary/0/x.csv": "temporary",
	})
	for name, content := range map[string]string{"2.JSONL.gz": zipped(`{"a":2}`), "empty.csv": "", "header.csv": "a\n", "sub/_SUCCESS": ""} {
		write(t, dir, name, content)
	}
	for path, want := range map[string]string{
		"": "1 2 3 4 5 6 7 8 10 9", "*.csv": "1 3 4", "[3].csv": "3", "*/*.csv": "6 10 9", ".hidden.csv": "hidden",
		"**/*.csv": "1 3 4 6 7 8 10 9", "sub/**": "6 7 8", "s*/**/er/*": "8", "{a,b}*/*": "9", "*/_temp*/*/*": "temporary",
		"sub/_temporary": "temporary",
	} {
		j := textJob(filepath.Join(dir, path), "a")
		j.expect(t, j.run(-1), strings.Fields(want)...)
	}
	for path, want := range map[string]string{
		filepath.Join(dir, "*.tsv"): "no file matches", filepath.Join(dir, "none.csv"): "no such file",
		filepath.Join(dir, "notes.md"): "must end in .csv", t.TempDir(): "no input files",
		filepath.Join(dir, "su?"): "end it in /**", filepath.Join(dir, "[*"): "syntax error",
	} {
		expectRefusal(t, textJob(path, "a").run(-1), want)
	}
}

func TestWhatIsPassedOverIsNamedOnce(t *testing.T) {
	dir := t.TempDir()
	tree(t, dir, map[string]string{
		"1.csv": "1", "2.csv.lz4": "x", "3.txt": "x", "_staging/x.csv": "x", "out/.weir/ledger.json": "x", "out/part-1.csv": "x",
		"saved/metadata": "x", "saved/data/x.csv": "x",
		"state/.lock": "x", "state/epochs/x.csv": "x", "state/checkpoints/x.csv": "x", "state/weir-scratch/x.csv": "x",
	})
	write(t, dir, "_SUCCESS", "")
	must(t, os.Symlink("nowhere", filepath.Join(dir, "link.csv")))
	j := textJob(dir, "a")
	j.source.Follow = true
	defer j.stop()
	j.expect(t, j.poll(), "1")
	j.expectWarnings(t, "2.csv.lz4 and 1 more: the name does not have the extension", "_staging: a name with an underscore",
		"link.csv: the link leads nowhere", "out: a sink's output", "saved: the folder is taken for a savepoint")
	j.expect(t, j.poll())
	j.expectWarnings(t)

	j = textJob(filepath.Join(dir, "**1.csv"), "a")
	j.expect(t, j.run(-1), "1")
	j.expectWarnings(t, "** stands for folders only as a whole name")

	for _, path := range []string{"out", "o*/part-*"} {
		j = textJob(filepath.Join(dir, path), "a")
		j.expect(t, j.run(-1), "x")
	}
	// The checkpoints may even be in the input's own folder.
	tree(t, dir, map[string]string{"state/2.csv": "2"})
	j = textJob(filepath.Join(dir, "state"), "a")
	j.expect(t, j.run(-1), "2")
}

func TestLinksAreFollowedToEachFileOnce(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	tree(t, dir, map[string]string{"day=1/1.csv": "1"})
	tree(t, elsewhere, map[string]string{"2.csv": "2"})
	for name, target := range map[string]string{"current": "day=1", "a.csv": "day=1/1.csv", "day=1/loop": "..", "day=2": elsewhere} {
		must(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	j := textJob(dir, "a")
	j.expect(t, j.run(-1), "1", "2")
	if name := j.known[0].Position.Name; name != "day=1/1.csv" {
		t.Errorf("the file is known as %s", name)
	}
}

func TestAnUnreadableFolderIsAnError(t *testing.T) {
	if os.Getuid() <= 0 {
		t.Skip("permissions do not bind this user")
	}
	dir := t.TempDir()
	tree(t, dir, map[string]string{"1.csv": "1", "locked/2.csv": "2"})
	must(t, os.Chmod(filepath.Join(dir, "locked"), 0))
	defer func() { must(t, os.Chmod(filepath.Join(dir, "locked"), 0o777)) }()
	for _, path := range []string{"", "**/*.csv", "*/*.csv"} {
		if err := textJob(filepath.Join(dir, path), "a").run(-1); err == nil || !strings.Contains(err.Error(), "locked: permission denied") {
			t.Errorf("%q: got %v", path, err)
		}
	}
	j := textJob(filepath.Join(dir, "*.csv"), "a")
	j.expect(t, j.run(-1), "1")
}

func TestSubfoldersAfterAResume(t *testing.T) {
	simulate(t, "a glob keeps them out", func(t *testing.T, dir string) {
		tree(t, dir, map[string]string{"1": "1"})
		j := follower(t, dir)
		j.expect(t, j.run(1), "a")
		j.firstRelease()
		tree(t, dir, map[string]string{"archive/2": "2"})
		j.source.Path = filepath.Join(dir, "*")
		j.expect(t, j.follow(time.Second), "1")
		j.stop()
		j.source.Path = dir
		j.expect(t, j.follow(time.Second), "a", "2")
	})
}

func TestRotatedNames(t *testing.T) {
	for name, want := range map[string]string{
		"app.log.1": "app.log", "in/syslog.12.gz": "in/syslog", "app.log-20240131": "app.log", "app.2.log.gz": "app.log",
		"app.log.2024-01-31_13": "app.log", "app-2024-01-31T10-00-00.000.log.gz": "app.log", "0.log.20240131-100000": "0.log",
		"app.log": "", "order-1": "", "part-00001.csv": "", "app.log.gz": "", "day.1/app": "", ".1": "", "app.log.bak": "",
	} {
		if got := rotatedFrom(name); want == "" && got != nil || want != "" && !slices.Contains(got, want) {
			t.Errorf("%s is rotated from %q, want %q", name, got, want)
		}
	}
}
