package input

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// drawCSV returns a file with the columns a and b, whose cells are hard to frame.
func drawCSV(t *rapid.T) string {
	var text strings.Builder
	w := csv.NewWriter(&text)
	w.UseCRLF = rapid.Bool().Draw(t, "crlf")
	cell := rapid.StringOfN(rapid.RuneFrom([]rune("ab é,\"\n")), 0, 6, -1)
	rows := [][]string{{"a", "b"}}
	for i := range rapid.IntRange(0, 12).Draw(t, "rows") {
		rows = append(rows, []string{cell.Draw(t, "a"), cell.Draw(t, "b") + fmt.Sprint(i)})
	}
	must(t, w.WriteAll(rows))
	return text.String()
}

func referenceRows(t tester, text string) (rows []string) {
	all, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	must(t, err)
	for _, row := range all[1:] {
		rows = append(rows, strings.Join(row, "|"))
	}
	return rows
}

func TestAnySplitsAndStopsEqualEncodingCSV(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		text := drawCSV(t)
		if rapid.Bool().Draw(t, "no last newline") {
			text = strings.TrimRight(text, "\r\n")
		}
		want := referenceRows(t, text)
		if rapid.Bool().Draw(t, "compressed") {
			text = drawPacker(t)(text)
		}
		j := textJob(write(t, dir, "in.csv", text), "a", "b")
		j.source.SplitBytes = rapid.Int64Range(1, 100).Draw(t, "split size")
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 3), 0, 8).Draw(t, "stops") {
			j.source.Follow = rapid.Bool().Draw(t, "follow")
			must(t, j.run(n))
		}
		j.source.Follow = false
		j.expect(t, j.run(-1), want...)
		j.expect(t, j.run(-1))
	})
}

func drawPacker(t *rapid.T) func(string) string {
	return packers[rapid.SampledFrom([]string{".gz", ".zst"}).Draw(t, "extension")]
}

func TestAnyGrowthEqualsEncodingCSV(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		text := drawCSV(t)
		want := referenceRows(t, text)
		if cut := strings.Index(text, "\n") + 1; rapid.Bool().Draw(t, "compressed") {
			pack := drawPacker(t)
			text = pack(text[:cut]) + pack(text[cut:])
		} else if rapid.Bool().Draw(t, "title") {
			text = "\ufeffA title\n" + text
		}
		path := write(t, dir, "in.csv", "")
		j := textJob(path, "a", "b")
		defer j.stop()
		j.source.Follow, j.source.SplitBytes = true, rapid.Int64Range(1, 40).Draw(t, "split size")
		for text != "" {
			n := min(len(text), rapid.IntRange(1, 40).Draw(t, "bytes"))
			appendTo(t, path, text[:n])
			text = text[n:]
			must(t, j.list())
			must(t, j.read(rapid.IntRange(-1, 2).Draw(t, "records")))
			if rapid.Bool().Draw(t, "restart") {
				j.stop()
			}
		}
		j.expect(t, j.poll(), want...)
	})
}

func TestLineNumbersHoldInEverySplit(t *testing.T) {
	path := write(t, t.TempDir(), "in.csv", "title\n\na,b\n\"x\ny\",1\nshort\n\n\"\n\n\",2\n\xff,3\n")
	for size := range int64(40) {
		j := textJob(path, "a", "b")
		j.source.SplitBytes = size + 1
		must(t, j.run(-1))
		want := []string{
			path + `: line 6: the row ends before column "b", with 1 of 2 cells: "short"`,
			path + `: line 11: column "a": value "\xff": not valid UTF-8; save the file as UTF-8`,
		}
		if !slices.Equal(j.rejects, want) || len(j.records) != 2 || size == 0 && len(j.known) != 5 {
			t.Fatalf("split size %d: %d splits, records %q, rejects %q", size+1, len(j.known), j.records, j.rejects)
		}
	}
}

// longFile has a row "middle" that is far from both of its edges.
var longFile = "a\n" + strings.Repeat("1\n", edgeBytes) + "middle\n" + strings.Repeat("2\n", edgeBytes)

func TestChangedFilesAreRefused(t *testing.T) {
	later := time.Now().Add(time.Hour)
	changes := []struct{ name, content, want string }{
		{"shorter", longFile[:len(longFile)/2], "shrank"},
		{"same size", strings.Replace(longFile, "middle", "muddle", 1), "replaced"},
		{"longer", strings.Replace(longFile, "middle", "in the middle", 1), "replaced"},
	}
	for _, change := range changes {
		for _, when := range []string{"stopped", "finished", "followed", "followed and swapped"} {
			simulate(t, change.name+"/"+when, func(t *testing.T, dir string) {
				path := write(t, dir, "in.csv", longFile)
				j := textJob(path, "a")
				defer j.stop()
				switch when {
				case "stopped":
					must(t, j.run(3))
				case "finished":
					must(t, j.run(-1))
				default:
					j.source.Follow = true
					must(t, j.poll())
				}
				if when == "followed and swapped" {
					must(t, os.Remove(path))
				}
				must(t, os.Chtimes(write(t, dir, "in.csv", change.content), later, later))
				j.records = nil
				expectRefusal(t, j.follow(5*time.Second), change.want)
				j.expect(t, nil)
			})
		}
	}
}

func TestChangeBetweenListingAndReadingIsRefused(t *testing.T) {
	dir := t.TempDir()
	j := textJob(write(t, dir, "in.csv", "a\n1\n"), "a")
	must(t, j.list())
	write(t, dir, "in.csv", "a\n2\n")
	expectRefusal(t, j.read(-1), "replaced")
}

func TestTheSameContentResumesByAnyPath(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	const text = "a\n0\n1\n2\n3\n4\n5\n"
	j := textJob(write(t, dir, "in.csv", text), "a")
	j.expect(t, j.run(1), "0")
	write(t, elsewhere, "in.csv", text)
	must(t, os.Symlink(filepath.Join(dir, "in.csv"), filepath.Join(dir, ".link.csv")))
	t.Chdir(dir)
	for i, path := range []string{"./in.csv", ".", filepath.Join(dir, "*.csv"), ".link.csv", elsewhere} {
		j.source.Path = path
		j.expect(t, j.run(1), fmt.Sprint(i+1))
	}
}

func TestGrowthAfterTheEnd(t *testing.T) {
	for name, pack := range map[string]func(string) string{"in.csv": strings.Clone, "in.csv.gz": zipped} {
		t.Run(name, func(t *testing.T) {
			path := write(t, t.TempDir(), name, pack("a\n1"))
			j := textJob(path, "a")
			j.expect(t, j.run(-1), "1")

			appendTo(t, path, pack("\r\n\n"))
			j.expect(t, j.run(-1))
			if len(j.known) != 1 {
				t.Errorf("blank lines became a split: %+v", j.known)
			}
			appendTo(t, path, pack("2"))
			j.expect(t, j.run(-1), "2")
			appendTo(t, path, pack("3\n"))
			expectRefusal(t, j.run(-1), "line 4 had no line break")
		})
	}
}

func TestOnlyFinishedFilesMayVanish(t *testing.T) {
	dir := t.TempDir()
	first, second := write(t, dir, "1.csv", "a\n1\n"), write(t, dir, "2.csv", "a\n2\n3\n")
	j := textJob(dir, "a")
	j.expect(t, j.run(2), "1", "2")
	must(t, os.Remove(first))
	j.expect(t, j.run(0))
	must(t, os.Remove(second))
	expectRefusal(t, j.run(-1), "2.csv: the file vanished")
}

func TestRenamedFilesAreNotReadAgain(t *testing.T) {
	for _, follow := range []bool{false, true} {
		for _, restarts := range []bool{false, true} {
			simulate(t, fmt.Sprintf("follow=%v,restarts=%v", follow, restarts), func(t *testing.T, dir string) {
				path := write(t, dir, "log.csv", "a\n1\n")
				j := textJob(dir, "a")
				defer j.stop()
				j.source.Follow = follow
				j.expect(t, j.poll(), "1")
				for i, name := range []string{"log.1.csv", "other.csv", "log.csv"} {
					if restarts {
						j.stop()
					}
					old := path
					path = filepath.Join(dir, name)
					must(t, os.Rename(old, path))
					j.expect(t, j.follow(time.Duration(i+1)*time.Second))
					appendTo(t, path, fmt.Sprintln(i+2))
					j.expect(t, j.follow(time.Second), fmt.Sprint(i+2))
				}

				must(t, os.Rename(path, filepath.Join(dir, "a-log.csv")))
				write(t, dir, "log.csv", "a\n1\n2\n3\n4\n5\n")
				j.expect(t, j.follow(5*time.Second), "1", "2", "3", "4", "5")
			})
		}
	}
}

// firstRelease cuts the checkpoint of a job down to what the first release stored.
func (j *job[T]) firstRelease() {
	j.stop()
	j.known = slices.DeleteFunc(j.known, func(s Split) bool { return s.ID == startID || s.Position.Skipped })
	for i := range j.known {
		p := &j.known[i].Position
		p.Stamp.Head = 0
		*p = Position{File: p.File, Name: p.Name, Cursor: p.Cursor, Stamp: p.Stamp, OpenEnded: p.OpenEnded, Packed: p.Packed}
	}
}

func TestPositionsWithoutFileIDsResume(t *testing.T) {
	for _, follow := range []bool{false, true} {
		simulate(t, fmt.Sprint("follow=", follow), func(t *testing.T, dir string) {
			write(t, dir, "1-renamed", "r1\n")
			write(t, dir, "2-deleted", "d1\n")
			write(t, dir, "3.log", "l1\nl2\n")
			write(t, dir, "4.gz", zipped("z1\n"))
			j := follower(t, dir)
			j.expect(t, j.run(3), "r1", "d1", "l1")
			j.firstRelease()

			must(t, os.Rename(filepath.Join(dir, "1-renamed"), filepath.Join(dir, "anything")))
			appendTo(t, filepath.Join(dir, "anything"), "r2\n")
			must(t, os.Remove(filepath.Join(dir, "2-deleted")))
			must(t, os.Rename(filepath.Join(dir, "3.log"), filepath.Join(dir, "3.log.1")))
			write(t, dir, "3.log", "l3\n")
			j.source.Follow = follow
			err := j.follow(10 * time.Second)
			slices.Sort(j.records)
			j.expect(t, err, "l2", "l3", "r2", "z1")
			j.stop()
			j.expect(t, j.follow(10*time.Second))
		})
	}
}
