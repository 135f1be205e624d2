package input

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// A rotator treats a log as logrotate does, one step at a time.
type rotator struct {
	t    *testing.T
	path string
	// oldDir is the folder that the generations go to, relative to the log's.
	oldDir string
	// extension is that of its compressed generations.
	extension string
	// between is called wherever a job could get to look.
	between func()
}

func (r rotator) generation(n int) string {
	dir, name := filepath.Split(r.path)
	return filepath.Join(dir, r.oldDir, fmt.Sprintf("%s.%d", name, n))
}

func readFile(t tester, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// shift makes room for a new first generation.
func (r rotator) shift() {
	n := 1
	for exists(r.generation(n)) || exists(r.generation(n)+r.extension) {
		n++
	}
	for ; n > 1; n-- {
		for _, suffix := range []string{"", r.extension} {
			if from := r.generation(n-1) + suffix; exists(from) {
				must(r.t, os.Rename(from, r.generation(n)+suffix))
				r.between()
			}
		}
	}
}

// writeInHalves leaves time to see a file that is not complete.
func (r rotator) writeInHalves(path, content string) {
	appendTo(r.t, path, content[:len(content)/2])
	r.between()
	appendTo(r.t, path, content[len(content)/2:])
	r.between()
}

func (r rotator) create() {
	r.shift()
	must(r.t, os.Rename(r.path, r.generation(1)))
	r.between()
	appendTo(r.t, r.path, "")
}

func (r rotator) copyTruncate() {
	r.shift()
	r.writeInHalves(r.generation(1), readFile(r.t, r.path))
	must(r.t, os.Truncate(r.path, 0))
}

func (r rotator) compress(n int) {
	if path := r.generation(n); exists(path) {
		r.writeInHalves(path+r.extension, packers[r.extension](readFile(r.t, path)))
		must(r.t, os.Remove(path))
	}
}

func newRotator(t *testing.T, dir string) rotator {
	return rotator{t: t, path: filepath.Join(dir, "app.log"), extension: ".gz", between: func() {}}
}

// oldDirs are a subfolder, a deeper one, a sibling and the parent.
var oldDirs = []string{"old", "old/2024", "../archive", ".."}

// newArchiver returns a rotator for a log in a subfolder of dir.
func newArchiver(t *testing.T, dir, folder, oldDir string) rotator {
	log := newRotator(t, filepath.Join(dir, folder))
	log.oldDir = oldDir
	must(t, os.MkdirAll(filepath.Dir(log.path), 0o777))
	must(t, os.MkdirAll(filepath.Dir(log.generation(1)), 0o777))
	return log
}

// A crashingJob is a job whose listings see only its last checkpoint, and which
// loses all that it did since then when it crashes.
type crashingJob struct {
	*job[string]
	live      map[string]Split
	committed []string
}

func (j *crashingJob) read(random *rand.Rand) error {
	for _, split := range j.known {
		if split.Done || j.live[split.ID].Done || random.IntN(4) == 0 {
			continue
		}
		r := j.readers[split.ID]
		if r == nil {
			r = j.source.Open(split.Position, j.pool)
			j.readers[split.ID] = r
		}
		j.budget = cmp.Or(random.IntN(3), -1)
		err := r.Read(j)
		split.Position, split.Done = r.Position(), errors.Is(err, io.EOF)
		j.live[split.ID] = split
		if err != nil && !split.Done {
			return err
		}
	}
	return nil
}

func (j *crashingJob) checkpoint() {
	for i, split := range j.known {
		j.known[i] = cmp.Or(j.live[split.ID], split)
		if r := j.readers[split.ID]; r != nil && j.known[i].Done {
			_ = r.Close()
			delete(j.readers, split.ID)
		}
	}
	clear(j.live)
	j.committed, j.records = append(j.committed, j.records...), nil
}

func TestAnyRotationsGiveEachLineOnce(t *testing.T) {
	for seed := range uint64(100) {
		simulate(t, fmt.Sprint(seed), func(t *testing.T, dir string) { rotateAtRandom(t, dir, seed) })
	}
}

func rotateAtRandom(t *testing.T, dir string, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	log := newRotator(t, dir)
	path := []string{log.path, dir, filepath.Join(dir, "*.log"), log.path + "*"}[random.IntN(4)]
	if path == dir {
		log = newArchiver(t, dir, "app", append(oldDirs, ".")[seed%5])
	}
	if seed%3 == 0 {
		log.extension = ".zst"
	}
	j := &crashingJob{job: follower(t, path), live: map[string]Split{}}
	j.source.SplitBytes = []int64{30, 1 << 20}[random.IntN(2)]
	if random.IntN(3) == 0 {
		j.pool.keptOpen.Store(maxKeptOpen)
	}
	banner, padding := random.IntN(3) == 0, strings.Repeat(".", random.IntN(2)*400)

	var want []string
	writeLines := func(path string) {
		var text string
		if banner && readFile(t, path) == "" {
			text, want = "started\n", append(want, "started")
		}
		for range 1 + random.IntN(4) {
			want = append(want, fmt.Sprintf("line %d%s", len(want), padding))
			text += want[len(want)-1] + "\n"
		}
		appendTo(t, path, text[:len(text)-3])
		if !banner {
			log.between()
		}
		appendTo(t, path, text[len(text)-3:])
	}

	appendTo(t, log.path, "")
	must(t, j.list())
	stored, down := slices.Clone(j.known), false
	log.between = func() {
		for n := random.IntN(4); n > 0 && !down; n-- {
			time.Sleep(time.Duration(random.IntN(900)) * time.Millisecond)
			switch random.IntN(5) {
			case 0, 1:
				must(t, j.read(random))
			case 2, 3:
				must(t, j.list())
			case 4:
				j.checkpoint()
				stored = slices.Clone(j.known)
			}
		}
	}
	for range 30 {
		switch random.IntN(12) {
		case 0:
			log.create()
			if random.IntN(2) == 0 { // the writer has yet to open the new file
				writeLines(log.generation(1))
			}
		case 1:
			log.copyTruncate()
		case 2, 3:
			log.compress(1 + random.IntN(2))
		case 4:
			j.stop()
			clear(j.live)
			j.known, j.records, down = slices.Clone(stored), nil, true
		case 5, 6:
			if down {
				down = false
				must(t, j.list())
			}
		default:
			writeLines(log.path)
		}
		log.between()
	}

	j.checkpoint()
	j.source.Follow = random.IntN(3) > 0
	if j.source.Follow {
		must(t, j.follow(5*time.Second))
		time.Sleep(longLingerTime)
		must(t, j.follow(5*time.Second))
	} else {
		j.stop()
		must(t, j.run(-1))
	}
	j.records = append(j.records, j.committed...)
	slices.Sort(j.records)
	slices.Sort(want)
	j.expect(t, nil, want...)
}

func TestRotatedFilesStopHoldingTimeBack(t *testing.T) {
	simulate(t, "", func(t *testing.T, dir string) {
		log := newRotator(t, dir)
		appendTo(t, log.path, "1\n")
		j := follower(t, log.path)
		j.expect(t, j.poll(), "1")
		log.create()
		appendTo(t, log.generation(1), "2\n")
		j.expect(t, j.follow(time.Second), "2")
		appendTo(t, log.path, "3\nno line break")
		j.expect(t, j.follow(3*time.Second), "3")
		if len(j.readers) != 1 {
			t.Fatalf("the splits are %+v", j.known)
		}

		log.create()
		j.expect(t, j.follow(10*time.Second))
		time.Sleep(longLingerTime)
		j.expect(t, j.poll(), "no line break")
		if len(j.readers) != 0 {
			t.Fatalf("the splits are %+v", j.known)
		}
	})
}

func TestOnlyLaterGenerationsOfOneLogAreInput(t *testing.T) {
	simulate(t, "", func(t *testing.T, dir string) {
		log := newRotator(t, dir)
		write(t, dir, "app.log.1", "old\n")
		write(t, dir, "app.log.2.gz", zipped("older\n"))
		appendTo(t, log.path, "1\n")
		j := follower(t, log.path)
		j.expect(t, j.poll(), "1")
		j.expectWarnings(t, "app.log.1 and 1 more: the job began to follow the log after")

		write(t, dir, "app.log.20240131", "1\n") // a backup
		write(t, dir, "app-20230101.log", "unrelated\n")
		j.expect(t, j.poll())
		time.Sleep(copyTime)
		j.expect(t, j.poll())
		j.expectWarnings(t, "app-20230101.log: it is named like a rotated log", "app.log.20240131: it is named like")

		j.stop()
		for _, line := range []string{"2\n", "3\n"} {
			log.create()
			log.compress(2)
			appendTo(t, log.path, line)
		}
		err := j.follow(time.Second)
		slices.Sort(j.records)
		j.expect(t, err, "2", "3")
	})
}

func TestASubfolderWithItsOwnLogHasNoCopiesOfAnother(t *testing.T) {
	simulate(t, "", func(t *testing.T, dir string) {
		must(t, os.Mkdir(filepath.Join(dir, "sub"), 0o777))
		write(t, dir, "app.log", "started\n")
		j := follower(t, dir)
		j.expect(t, j.poll(), "started")
		write(t, dir, "sub/app.log", "2\n")
		write(t, dir, "sub/app.log.1", "started\n1\n")
		write(t, dir, "app.log", "")
		err := j.follow(5 * time.Second)
		slices.Sort(j.records)
		j.expect(t, err, "1", "2", "started")
	})
}

func TestGenerationsMayGoAnywhereInTheInput(t *testing.T) {
	rotations := map[string]func(rotator){
		"copied": rotator.copyTruncate,
		"copied and compressed": func(log rotator) {
			log.copyTruncate()
			log.compress(1)
		},
		"renamed and compressed": func(log rotator) {
			log.create()
			log.compress(1)
		},
		"compressed and not created anew": func(log rotator) {
			log.create()
			log.compress(1)
			must(log.t, os.Remove(log.path))
		},
	}
	for name, rotate := range rotations {
		for _, oldDir := range oldDirs {
			for _, pattern := range []string{"", "**/*.log"} {
				simulate(t, fmt.Sprint(name, " to ", oldDir, " in ", pattern), func(t *testing.T, dir string) {
					log := newArchiver(t, dir, "app", oldDir)
					j := follower(t, filepath.Join(dir, pattern))
					for _, line := range []string{"1", "2", "3"} {
						appendTo(t, log.path, line+"\n")
						j.expect(t, j.follow(time.Second), line)
						if line == "2" {
							j.stop()
						}
						appendTo(t, log.path, "last\n")
						rotate(log)
						j.expect(t, j.follow(5*time.Second), "last")
						time.Sleep(copyTime)
						j.expect(t, j.follow(5*time.Second))
					}
				})
			}
		}
	}
}

func TestLogsOfOneNameKeepTheirOwnGenerations(t *testing.T) {
	for _, oldDirs := range []map[string]string{
		{"a": "../archive/a", "b": "../archive/b"},
		{".": "old", "sub": "old"},
		{"x/a": "old", "x/b": "old", "y/a": "old", "y/b": "old"},
		{".": ".", "sub": "../archive"},
	} {
		for compressed := range oldDirs {
			simulate(t, fmt.Sprint(oldDirs, compressed), func(t *testing.T, dir string) {
				logs := map[string]rotator{}
				var banners, want []string
				for folder, oldDir := range oldDirs {
					logs[folder] = newArchiver(t, dir, folder, oldDir)
					appendTo(t, logs[folder].path, "started\n")
					banners = append(banners, "started")
				}
				j := follower(t, dir)
				j.expect(t, j.poll(), banners...)

				// Each copy starts with all that the job has seen of every log.
				for folder, log := range logs {
					appendTo(t, log.path, folder+"\n")
					want = append(want, folder)
					log.copyTruncate()
				}
				logs[compressed].compress(1)
				must(t, j.follow(5*time.Second))
				time.Sleep(copyTime)
				err := j.follow(5 * time.Second)
				slices.Sort(j.records)
				slices.Sort(want)
				j.expect(t, err, want...)
			})
		}
	}
}

func TestADatedLogInAnotherFolderIsFollowedInItsOwnRight(t *testing.T) {
	simulate(t, "", func(t *testing.T, dir string) {
		appendTo(t, newArchiver(t, dir, "a", "../b").path, "1\n")
		dated := write(t, dir, "b/app-2024-01-31.log", "2\nha")
		j := follower(t, dir)
		j.expect(t, j.follow(time.Second), "1", "2")
		time.Sleep(longLingerTime)
		j.expect(t, j.follow(time.Second))
		appendTo(t, dated, "lf\n")
		j.expect(t, j.poll(), "half")
	})
}

func TestGenerationsThatCannotBeUnpackedAreNamed(t *testing.T) {
	const xz = "\xfd7zXZ\x00"
	for _, path := range []string{"", "app.log", "app.log*"} {
		simulate(t, path, func(t *testing.T, dir string) {
			log := newRotator(t, dir)
			appendTo(t, log.path, "1\n")
			j := follower(t, filepath.Join(dir, path))
			j.expect(t, j.poll(), "1")
			log.create()
			j.expect(t, j.follow(5*time.Second))
			write(t, dir, "app.log.1.xz", xz)
			must(t, os.Remove(log.generation(1)))
			appendTo(t, log.path, "2\n")
			j.expect(t, j.follow(5*time.Second), "2")
			j.expectWarnings(t, "app.log.1.xz: only gzip and zstd are unpacked")

			j.stop()
			j.source.Follow = false
			j.expect(t, j.run(-1))
		})
	}
	j := follower(t, write(t, t.TempDir(), "export.txt.xz", xz))
	expectRefusal(t, j.run(-1), "only gzip and zstd are unpacked")
}

func TestALogIsFollowedThroughALink(t *testing.T) {
	simulate(t, "", func(t *testing.T, dir string) {
		log, link := newRotator(t, dir), filepath.Join(t.TempDir(), "container.log")
		appendTo(t, log.path, "1\n")
		must(t, os.Symlink(log.path, link))
		j := follower(t, link)
		j.expect(t, j.run(-1), "1")
		for _, line := range []string{"2\n", "3\n"} {
			appendTo(t, log.path, line)
			log.create()
			log.compress(1)
		}
		j.expect(t, j.follow(time.Second), "2", "3")
	})
}

func TestCopyAndTruncate(t *testing.T) {
	simulate(t, "lines that missed the copy were read", func(t *testing.T, dir string) {
		log := newRotator(t, dir)
		appendTo(t, log.path, "1\n2\n3\n")
		j := follower(t, dir)
		j.expect(t, j.poll(), "1", "2", "3")
		write(t, dir, "app.log.1", "1\n2\n")
		write(t, dir, "app.log", "4\n")
		j.expect(t, j.follow(5*time.Second), "4")
		log.compress(1)
		time.Sleep(copyTime)
		j.expect(t, j.follow(5*time.Second))
	})
	simulate(t, "lines that missed the copy were not read", func(t *testing.T, dir string) {
		j := follower(t, write(t, dir, "app.log", "1\n2\n3\n"))
		j.expect(t, j.run(1), "1")
		write(t, dir, "app.log.1", "1\n2\n")
		write(t, dir, "app.log", "")
		j.expectLoss(t, j.follow(5*time.Second), "app.log: bytes 4 to 6 were lost before they were read", "2")
	})
	simulate(t, "no copy is kept", func(t *testing.T, dir string) {
		j := follower(t, write(t, dir, "app.log", "1\n2\n3\n"))
		j.expect(t, j.run(1), "1")
		write(t, dir, "app.log", "4\n")
		j.expectLoss(t, j.follow(5*time.Second), "bytes 2 to 6, from line 2 on, are lost", "4")
		j.expectWarnings(t, "app.log held after byte 6: it was truncated or replaced")
	})
	simulate(t, "the writer keeps its offset", func(t *testing.T, dir string) {
		log := newRotator(t, dir)
		appendTo(t, log.path, "1\n")
		j := follower(t, log.path)
		j.expect(t, j.run(-1), "1")
		for i, line := range []string{"2\n", "3\n"} {
			log.copyTruncate()
			log.compress(1)
			appendTo(t, log.path, strings.Repeat("\x00", 2*(i+1))+line)
		}
		err := j.follow(time.Second)
		slices.Sort(j.records)
		j.expect(t, err, "2", "3")
	})
}

// expectLoss is expect with one reject.
func (j *job[T]) expectLoss(t tester, err error, loss string, want ...T) {
	t.Helper()
	if len(j.rejects) != 1 || !strings.Contains(j.rejects[0], loss) {
		t.Fatalf("got error %v and the rejects %q, want one with %q", err, j.rejects, loss)
	}
	j.rejects = nil
	j.expect(t, err, want...)
}

func TestEachGenerationHasItsOwnHeader(t *testing.T) {
	simulate(t, "", func(t *testing.T, dir string) {
		log := rotator{t: t, path: write(t, dir, "app.csv", "a,b\n1,x\n"), extension: ".gz", between: func() {}}
		j := textJob(dir, "a")
		j.source.Follow = true
		defer j.stop()
		j.expect(t, j.run(-1), "1")
		appendTo(t, log.path, "2,x\n")
		log.copyTruncate()
		log.compress(1)
		appendTo(t, log.path, "b,a\nx,3\n")
		j.expect(t, j.follow(time.Second), "2", "3")
	})
}
