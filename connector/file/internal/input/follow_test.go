package input

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"
)

func TestFollowedFilesMayLeaveTheirFolder(t *testing.T) {
	simulate(t, "", func(t *testing.T, dir string) {
		j := follower(t, dir)
		path := write(t, dir, "1", "1\n")
		j.expect(t, j.poll(), "1")
		appendTo(t, path, "2\n")
		must(t, os.Remove(path))
		j.expect(t, j.poll(), "2")

		path = write(t, dir, "2", "3\nhalf")
		j.expect(t, j.poll(), "3")
		must(t, os.Remove(path))
		j.expectLoss(t, j.follow(5*time.Second), "vanished before the job had finished reading it: bytes 2 to 6, from line 2 on")
		if len(j.present()) != 1 || len(j.memory.traces) != 0 {
			t.Errorf("the job remembers %+v and %+v", j.known, j.memory.traces)
		}
	})
}

func TestAFileThatComesBackIsNotReadAgain(t *testing.T) {
	simulate(t, "", func(t *testing.T, dir string) {
		j := follower(t, dir)
		path, away := write(t, dir, "a", "1\n"), filepath.Join(t.TempDir(), "away")
		j.expect(t, j.poll(), "1")
		leave := func() {
			must(t, os.Rename(path, away))
			j.expect(t, j.follow(12*time.Second))
		}
		for range 2 {
			leave()
			must(t, os.Rename(away, path))
			j.expect(t, j.follow(time.Second))
		}

		leave()
		j.stop()
		appendTo(t, away, "2\n")
		path = filepath.Join(dir, "b")
		must(t, os.Rename(away, path))
		j.expect(t, j.follow(5*time.Second), "2")

		// Another file is new, whatever it holds.
		leave()
		j.stop()
		write(t, dir, "b", "1\n2\n")
		j.expect(t, j.follow(time.Second), "1", "2")
	})
}

func TestOnlyTheLatestGoneFilesAreRemembered(t *testing.T) {
	j := follower(t, t.TempDir())
	for i := range maxGone + 1 {
		j.known = append(j.known, Split{ID: strconv.Itoa(i), Position: Position{File: i + 1, GoneAt: int64(i + 1)}, Done: true})
	}
	listing, err := j.source.Splits(t.Context(), j.known, &j.memory)
	if err != nil || !slices.Equal(listing.Forget, []string{"0"}) {
		t.Errorf("error %v, forgotten %q", err, listing.Forget)
	}
}

func TestAFileThatStartsLikeADeletedOneIsNew(t *testing.T) {
	for _, c := range []struct {
		name, next string
		down       bool
	}{
		{name: "order-1", next: "order-2"}, {name: "order-1", next: "order-2", down: true},
		{name: "order", next: "order.1"}, {name: "order", next: "order.1", down: true},
		{name: "1.gz", next: "2.gz", down: true},
		{name: "order", next: "order"}, {name: "1.gz", next: "1.gz"},
	} {
		simulate(t, fmt.Sprint(c), func(t *testing.T, dir string) {
			deliver := func(name, text string) string {
				if filepath.Ext(name) == ".gz" {
					text = zipped(text)
				}
				return write(t, dir, name, text)
			}
			j := follower(t, dir)
			path := deliver(c.name, "apple\n")
			// An open file keeps its inode, which no clock would tell from the next in so short a time.
			held, err := os.Open(path)
			must(t, err)
			defer func() { must(t, held.Close()) }()
			j.expect(t, j.poll(), "apple")
			must(t, os.Remove(path))
			if c.down {
				j.stop()
			} else {
				j.expect(t, j.follow(time.Second))
			}
			deliver(c.next, "apple\n")
			j.expect(t, j.follow(5*time.Second), "apple")
		})
	}
}

func TestAnInodeThatIsUsedAgainIsAnotherFile(t *testing.T) {
	simulate(t, "", func(t *testing.T, dir string) {
		j := follower(t, dir)
		write(t, dir, "1", "apple\n")
		j.expect(t, j.run(-1), "apple")
		id := &j.known[0].Position.ID
		if id.Born == 0 {
			t.Skip("the file system does not tell when a file was created")
		}
		id.Born--
		must(t, os.Rename(filepath.Join(dir, "1"), filepath.Join(dir, "2")))
		j.expect(t, j.follow(time.Second), "apple")
	})
}

func TestAFileThatIsSwappedForALongerCopyIsTheSame(t *testing.T) {
	simulate(t, "", func(t *testing.T, dir string) {
		j := follower(t, dir)
		path := write(t, dir, "app.log", "1\n")
		j.expect(t, j.poll(), "1")
		must(t, os.Rename(write(t, dir, ".app.log.tmp", "1\n2\n"), path))
		j.expect(t, j.follow(5*time.Second), "2")
	})
}

func TestATwinIsReadOnceItIsNoRotation(t *testing.T) {
	simulate(t, "", func(t *testing.T, dir string) {
		j := follower(t, dir)
		write(t, dir, "data.csv", "1\n")
		write(t, dir, "data.1.csv", "1\n")
		j.expect(t, j.follow(time.Second), "1")
		time.Sleep(copyTime)
		j.expect(t, j.poll(), "1")
	})
}

func TestAFolderThatIsAwayIsNotForgotten(t *testing.T) {
	for _, mountPoint := range []bool{false, true} {
		simulate(t, fmt.Sprint("mount point=", mountPoint), func(t *testing.T, dir string) {
			in, away := filepath.Join(dir, "in"), filepath.Join(t.TempDir(), "away")
			must(t, os.Mkdir(in, 0o777))
			write(t, in, "1", "1\n")
			write(t, in, "2.gz", zipped("2\n"))
			j := follower(t, in)
			j.expect(t, j.poll(), "1", "2")

			must(t, os.Rename(in, away))
			if mountPoint {
				must(t, os.Mkdir(in, 0o777))
			}
			j.expect(t, j.follow(10*time.Second))
			j.expectWarnings(t, "has gone as a whole")
			must(t, os.RemoveAll(in))
			must(t, os.Rename(away, in))
			appendTo(t, filepath.Join(in, "1"), "3\n")
			j.expect(t, j.follow(time.Second), "3")
		})
	}
}

func TestARestoredFolderRotatesOn(t *testing.T) {
	simulate(t, "", func(t *testing.T, dir string) {
		log := newRotator(t, dir)
		write(t, dir, "app.log.1", "1\n")
		appendTo(t, log.path, "2\n")
		j := follower(t, dir)
		j.expect(t, j.follow(5*time.Second), "2", "1")
		j.stop()

		j.source.Path = t.TempDir()
		must(t, os.CopyFS(j.source.Path, os.DirFS(dir)))
		j.expect(t, j.follow(time.Second))
		j.stop()
		newRotator(t, j.source.Path).create()
		j.expect(t, j.follow(5*time.Second))
	})
}

func TestManyFilesAreFollowedCheaply(t *testing.T) {
	simulate(t, "", func(t *testing.T, dir string) {
		var want []string
		for i := range 2000 {
			want = append(want, strconv.Itoa(10000+i))
			write(t, dir, want[i], want[i]+"\n")
		}
		j := follower(t, dir)
		j.expect(t, j.poll(), want...)
		count := func(is func(*Reader[string]) bool) (n int) {
			for _, r := range j.readers {
				if is(r) {
					n++
				}
			}
			return n
		}
		if open := count(func(r *Reader[string]) bool { return r.guard != nil }); open > maxKeptOpen {
			t.Fatalf("%d files are open", open)
		}

		// Soon after a look, neither the readers nor the listing take another.
		j.expect(t, j.poll())
		time.Sleep(time.Minute)
		j.expect(t, j.poll())
		looked := time.Now()
		time.Sleep(500 * time.Millisecond)
		j.expect(t, j.poll())
		if n := count(func(r *Reader[string]) bool { return r.tail.lookedAt.After(looked) }); n > 0 || j.memory.listedAt.After(looked) {
			t.Fatalf("%d readers have looked again, and the listing at %v", n, j.memory.listedAt)
		}

		appendTo(t, filepath.Join(dir, want[1500]), "more\n")
		write(t, dir, "new", "new\n")
		j.expect(t, j.poll(), "new")
		j.expect(t, j.follow(time.Second), "more")

		for _, name := range want {
			must(t, os.Remove(filepath.Join(dir, name)))
		}
		var surveys []*survey
		for range 10 {
			j.expect(t, j.follow(500*time.Millisecond))
			for _, r := range j.readers {
				surveys = append(surveys, r.tail.survey)
			}
		}
		if n := len(slices.Compact(surveys)); len(j.present()) != 2 || n > 30 {
			t.Errorf("%d splits are left, after %d surveys", len(j.present()), n)
		}
	})
}
