//go:build unix

package rollup

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/hashstore"
)

const (
	stormRows = 10_000
	// At this rate a job is far from its end when a test has seen what it waits for.
	slowRate = 1000
)

var maxDelay = fmt.Sprint(disorderSeconds, "s")

func TestKillStorm(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		backend     string
		parallelism int
		delay       bool // windows close on the way, and not all at the end
	}{
		{"memory", 1, true}, {"memory", 3, false}, {"memory", 8, true},
		{"pebble", 1, true}, {"pebble", 2, false}, {"pebble", 5, true},
		{"hashstore", 1, true}, {"hashstore", 2, false}, {"hashstore", 5, true},
	} {
		if testing.Short() && c.parallelism != 2 && c.parallelism != 8 {
			continue
		}
		t.Run(fmt.Sprint(c.backend, "-", c.parallelism), func(t *testing.T) {
			t.Parallel()
			random := newRandom(t)
			sales := generate(random, stormRows, 1000)
			j := newJob(t, "--backend", c.backend, "--parallelism", fmt.Sprint(c.parallelism))
			j.deal(sales, c.parallelism)
			if c.delay {
				j.args = append(j.args, "--max-delay", maxDelay)
				j.killAt("a checkpoint with transactions", func(m *snapshot.Metadata) bool { return len(m.Operator("output").Txns) > 0 })
			}
			if c.backend != "memory" {
				// A cache this small is never flushed for a checkpoint's sake, so
				// whatever is in the store's files has been evicted.
				j.args = append(j.args, "--state-memory", "64KiB")
				j.killAt("a checkpoint that shares a file with an earlier one", sharesFile)
			}
			j.killAt("a checkpoint with state", func(m *snapshot.Metadata) bool { return len(slices.Collect(m.Files())) > 0 })

			published := j.files("out/part-*")
			j.storm(random, func() {})
			j.expect("out", model(sales))
			j.expectNothingMore()
			final := j.files("out/part-*")
			for path, text := range published {
				if final[path] != text {
					t.Errorf("%s changed after it was visible", path)
				}
			}
		})
	}
}

func TestKillStormWithOtherSettingsAtEachStart(t *testing.T) {
	t.Parallel()
	// Going round the backends both ways has each of them follow each other.
	for name, step := range map[string]int{"forwards": 1, "backwards": len(testbackend.All()) - 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stormWithOtherSettings(t, func(random *rand.Rand, start int) (statebackend.Backend, int) {
				return testbackend.Nth(testbackend.All(), start*step), 6 + random.IntN(200)
			})
		})
	}
	// While the backend and the key groups stay, hashstore deals out its files.
	t.Run("inherited files", func(t *testing.T) {
		t.Parallel()
		stormWithOtherSettings(t, func(*rand.Rand, int) (statebackend.Backend, int) { return hashstore.New(), 16 })
	})
}

func stormWithOtherSettings(t *testing.T, choose func(random *rand.Rand, start int) (backend statebackend.Backend, groups int)) {
	random := newRandom(t)
	sales := generate(random, stormRows, 1000)
	j := newJob(t, "--max-delay", maxDelay)
	j.deal(sales, 4)
	starts, parallelism := 0, 1
	j.vary = func() []string {
		starts++
		parallelism = 1 + (parallelism+random.IntN(5))%6 // any but the last
		backend, groups := choose(random, starts)
		// The alignment is drawn, since in step with the backends each would only ever have one.
		alignment := []string{"aligned", "unaligned", "auto"}[random.IntN(3)]
		flags := fmt.Sprintf("--backend %s --alignment %s --parallelism %d --max-parallelism %d", backend.Name(), alignment, parallelism, groups)
		if backend.OnDisk() {
			flags += " --state-memory 64KiB"
		}
		return strings.Fields(flags)
	}
	// A start in the storm may die before it has written anything, so first each backend leaves a checkpoint.
	for range testbackend.All() {
		before := rowsRead(j.newest())
		j.killAt("a further checkpoint with state", func(m *snapshot.Metadata) bool {
			return rowsRead(m) > before+200 && len(slices.Collect(m.Files())) > 0
		})
	}
	j.storm(random, func() {})
	j.expect("out", model(sales))
	j.expectNothingMore()
}

func sharesFile(m *snapshot.Metadata) bool {
	return slices.ContainsFunc(slices.Collect(m.Files()), func(f snapshot.File) bool {
		id, _ := snapshot.WrittenFor(f.Path)
		return f.Shared && id.Compare(m.Origin) < 0
	})
}

// killAt leaves the job killed in the middle of its input, with a newest
// checkpoint that meets the condition. That is the one that the next start resumes.
func (j *job) killAt(what string, condition func(*snapshot.Metadata) bool) {
	j.t.Helper()
	j.rate = slowRate
	reached := func() bool {
		m := j.newest()
		return rowsRead(m) > 0 && rowsRead(m) < stormRows && condition(m)
	}
	// Another checkpoint may complete between the look and the kill.
	for !reached() {
		p := j.start()
		p.await(what, reached)
		p.kill()
	}
}

// storm kills the job all along its input, and then lets it finish. meanwhile is
// called often, also while the job is down.
func (j *job) storm(random *rand.Rand, meanwhile func()) {
	j.t.Helper()
	j.rate = 15_000
	for target := 0; target < stormRows; {
		target = min(stormRows, target+random.IntN(stormRows/4))
		p := j.start()
		// A third of the kills come while the job starts and restores.
		if random.IntN(3) > 0 {
			p.until("progress", func() bool { meanwhile(); return rowsRead(j.newest()) >= target })
		}
		// This is no wait: it picks the point in the checkpoint cycle.
		time.Sleep(time.Duration(random.Int64N(int64(30 * time.Millisecond))))
		p.kill()
		meanwhile()
	}
	resumed := j.newest().Origin
	contains(j.t, j.run(), fmt.Sprintf("resumed       checkpoint %v", resumed), "read          10,000\n", "0 restarts")
}

func TestKillBetweenCheckpointAndCommit(t *testing.T) {
	t.Parallel()
	for _, backend := range testbackend.All() {
		t.Run(backend.Name(), func(t *testing.T) {
			sales := generate(newRandom(t), stormRows, 1000)
			j := newJob(t, "--backend", backend.Name(), "--max-delay", maxDelay)
			j.deal(sales, 1)
			j.rate = slowRate
			p := j.start()
			p.await("output", func() bool { return len(j.lines("out")) > 0 })

			// The sink commits under this lock, so holding it keeps a commit pending.
			lock := flock.New(j.path("out/.weir/lock"))
			must(t, lock.Lock())
			p.await("a pending commit", func() bool { return len(j.pending()) > 0 })
			p.kill()
			must(t, lock.Unlock())
			pending := j.pending()
			if read := rowsRead(j.newest()); len(pending) == 0 || read >= stormRows {
				t.Fatalf("killed after %d rows, with %d files pending", read, len(pending))
			}

			j.rate = 0
			j.run()
			j.expect("out", model(sales))
			for name, text := range pending {
				if j.files("out/" + name)[j.path("out/"+name)] != text {
					t.Errorf("%s was not committed as it had been prepared", name)
				}
			}
		})
	}
}

// pending returns the files that the newest checkpoint holds, and that are
// still hidden, by the names that they will have.
func (j *job) pending() map[string]string {
	pending := map[string]string{}
	txns := j.newest().Operator("output").Txns
	for path, text := range j.files("out/.part-*") {
		name := strings.TrimPrefix(filepath.Base(path), ".")
		if slices.ContainsFunc(txns, func(txn snapshot.Txn) bool { return bytes.Contains(txn.Value, []byte(name)) }) {
			pending[name] = text
		}
	}
	return pending
}

func TestConsumerTakesFilesDuringKills(t *testing.T) {
	t.Parallel()
	random := newRandom(t)
	sales := generate(random, stormRows, 1000)
	j := newJob(t, "--parallelism", "3", "--max-delay", maxDelay)
	j.deal(sales, 3)
	must(t, os.Mkdir(j.path("taken"), 0o777))
	taken := 0
	take := func() {
		// A new name each time, so that a file published twice shows twice.
		for path := range j.files("out/part-*") {
			taken++
			must(t, os.Rename(path, j.path(fmt.Sprintf("taken/part-%d.jsonl", taken))))
		}
	}
	j.killAt("a checkpoint whose files are visible", func(m *snapshot.Metadata) bool {
		return len(m.Operator("output").Txns) > 0 && len(j.pending()) == 0
	})
	take()
	j.storm(random, take)
	take()
	j.expect("taken", model(sales))
	j.run()
	j.expect("out", nil)
}

func TestEveryRowIsCountedOrLateDespiteKills(t *testing.T) {
	t.Parallel()
	random := newRandom(t)
	sales := generate(random, stormRows, 50)
	j := newJob(t, "--parallelism", "2", "--max-delay", "3m")
	j.deal(sales, 1)
	j.killAt("late rows", func(m *snapshot.Metadata) bool { return len(m.Operator("late").Txns) > 0 })
	j.storm(random, func() {})

	late := map[string]int{}
	lines := j.lines("out/late")
	for _, line := range lines {
		late[line]++
	}
	onTime := slices.DeleteFunc(sales, func(s sale) bool { late[s.row()]--; return late[s.row()] >= 0 })
	j.expect("out", model(onTime))
	if counted := int(j.newest().Operator("totals").Counts.Late); counted != len(lines) || len(onTime)+counted != stormRows {
		t.Errorf("%d rows on time, %d written as late and %d counted as late, of %d", len(onTime), len(lines), counted, stormRows)
	}
}
