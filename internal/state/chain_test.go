package state

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/archive"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/statebackend/memory"
	"github.com/weir/weir/storage"
)

// A chained is a space on the memory backend, with a model of its one table and the checkpoints
// that it has taken.
type chained struct {
	*Space[int]
	t       *testing.T
	table   *Table[int, none, []string]
	model   map[int]string
	limits  threshold.Set
	objects storage.Storage

	seq       uint64
	completed snapshot.ID
	// last is the newest complete checkpoint, and lastModel the model at its barrier.
	last      snapshot.Keyed
	lastModel map[int]string
}

const chainedGroups = 32

func newChained(t *testing.T, limits threshold.Set) *chained {
	c := &chained{t: t, limits: limits, objects: storage.Memory(), model: map[int]string{}}
	c.open(nil)
	return c
}

func (c *chained) open(parts []snapshot.Keyed) {
	keys, _ := codec.ForKey[int]()
	c.Space = NewSpace(keys, nil)
	c.table = NewValues[[]string](c.Space, "values")
	cfg := Config{Groups: chainedGroups, Range: keygroup.Range{End: chainedGroups}, Backend: memory.New(), Thresholds: &c.limits, Fail: func(err error) { c.t.Error(err) }}
	if err := c.Open(c.t.Context(), cfg, Origin{Storage: c.objects, States: c.declared, Parts: parts}); err != nil {
		c.t.Fatal(err)
	}
}

// set changes a value in place, if it has one. The empty text deletes it.
func (c *chained) set(key int, text string) {
	c.SelectKey(key)
	if text == "" {
		c.table.Delete(none{})
		delete(c.model, key)
		return
	}
	v, _ := c.table.Update(none{})
	*v = append((*v)[:0], text)
	c.model[key] = text
}

// checkpoint takes one while meanwhile runs, and returns the bytes that it has written. Files that
// the newest complete checkpoint does not need are then deleted.
func (c *chained) checkpoint(completes bool, meanwhile func()) (written int64) {
	capture, err := c.Capture(0, false, c.completed)
	if err != nil {
		c.t.Fatal(err)
	}
	c.seq++
	id, model := snapshot.ID{Epoch: 1, Seq: c.seq}, maps.Clone(c.model)
	var part *snapshot.Keyed
	uploaded := make(chan error)
	go func() {
		err := capture.Cut()
		if err == nil {
			part, written, err = capture.Upload(c.t.Context(), Destination{Storage: c.objects, ID: id})
		}
		uploaded <- err
	}()
	meanwhile()
	if err := <-uploaded; err != nil {
		c.t.Fatal(err)
	}
	if completes {
		c.completed, c.last, c.lastModel = id, *part, model
	}
	names, _ := c.objects.List(c.t.Context(), snapshot.DataFolder)
	for _, name := range names {
		if !slices.ContainsFunc(c.last.AllFiles(), func(f *snapshot.File) bool { return f.Path == name }) {
			_ = c.objects.Delete(c.t.Context(), name)
		}
	}
	return written
}

// restart restores the newest complete checkpoint, and holds both ways to read it to the model.
func (c *chained) restart() {
	c.t.Helper()
	c.open([]snapshot.Keyed{c.last})
	c.model = maps.Clone(c.lastModel)
	restored := map[int]string{}
	for _, shard := range c.table.core.shards {
		for _, e := range erased.As[entry[int, none, []string]](shard.entries) {
			if e.flags&live != 0 {
				restored[e.key] = e.value[0]
			}
		}
	}
	scanned, visits := map[int]string{}, 0
	err := archive.Tools{}.Scan(c.t.Context(), c.objects, c.last, func(stored, raw []byte) error {
		key, _, _ := (*codec.Key[int])(c.keys).Decode(stored[snapshot.PrefixSize:])
		value, _ := decode[[]string](&c.table.core, raw)
		scanned[key] = value[0]
		visits++
		return nil
	})
	if err != nil || !maps.Equal(restored, c.model) || !maps.Equal(scanned, c.model) || visits != len(c.model) {
		c.t.Fatalf("checkpoint %v has %d keys, but %d are restored and %d scanned: %v", c.completed, len(c.model), len(restored), visits, err)
	}
}

// liveBytes returns the size of the state as a flat file, but for that file's own few bytes.
func (c *chained) liveBytes() (bytes int64) {
	for key, text := range c.model {
		value, _ := (*codec.Codec[[]string])(c.table.core.cloner).Append(nil, &[]string{text})
		bytes += int64(2 + snapshot.PrefixSize + len((*codec.Key[int])(c.keys).Append(nil, key)) + len(value))
	}
	return bytes
}

func TestChainEqualsTheStateAtItsBarrier(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		limits := threshold.Default()
		limits.MinRewrite, limits.MaxChain, limits.MinDead = int64(random.IntN(200)), 2+random.IntN(20), 1+random.IntN(4)
		c := newChained(t, limits)
		change := func() {
			deletes := []float64{0, 0.3, 0.9}[random.IntN(3)]
			for range []int{0, 3, 30, 1000}[random.IntN(4)] {
				text := fmt.Sprint(random.Int())
				if random.Float64() < deletes {
					text = ""
				}
				c.set(random.IntN(2000), text)
			}
		}
		c.checkpoint(true, change)
		for range 60 {
			change()
			c.checkpoint(random.IntN(4) > 0, change)
			if random.IntN(8) == 0 {
				c.restart()
			}
		}
		c.restart()
	}
}

func TestChainStaysShortAndSmall(t *testing.T) {
	const keys, maxChain = 8000, 32
	text := strings.Repeat("x", 40)
	for name, workload := range map[string]struct {
		changes int
		// most is the share of the state that one checkpoint may write.
		most    float64
		shrinks bool
	}{"few": {8, 0.08, false}, "some": {160, 0.2, false}, "many": {1500, 1.01, false}, "shrinking": {70, 1.01, true}} {
		limits := threshold.Default()
		limits.MinRewrite, limits.MaxChain = 4<<10, maxChain
		c := newChained(t, limits)
		for key := range keys {
			c.set(key, text)
		}
		c.checkpoint(true, func() {})
		next := 0
		for i := range 3 * maxChain {
			for range workload.changes {
				next = (next + 7919) % keys
				if workload.shrinks {
					c.set(next, "")
				} else {
					c.set(next, text)
				}
			}
			written, live := c.checkpoint(true, func() {}), c.liveBytes()
			if len(c.last.Chain) > maxChain+1 || c.last.Size() >= 2*live || float64(written) > workload.most*float64(live) {
				t.Fatalf("%s: checkpoint %d has written %d of %d bytes, and has %d in %d links", name, i, written, live, c.last.Size(), len(c.last.Chain))
			}
			if i == maxChain/2 {
				c.restart() // The chain goes on as it was.
			}
		}
	}
}

// The barrier knows only how many entries have changed, which says little if their sizes differ.
func TestChainStaysSmallWithValuesOfAllSizes(t *testing.T) {
	const largeKeys = 10
	large := strings.Repeat("x", 20<<10)
	for name, workload := range map[string]struct {
		keys, size int
		change     func(c *chained, checkpoint int)
	}{
		"a key group of one large value": {chainedGroups, 8 << 10, func(c *chained, _ int) { c.set(0, strings.Repeat(large, 5)) }},
		"a large value among new keys": {100, 40, func(c *chained, _ int) {
			c.set(0, strings.Repeat(large, 5))
			for range 200 {
				c.set(len(c.model), "small")
			}
		}},
		"new large values that turn small": {8000, 40, func(c *chained, checkpoint int) {
			c.set(8000+checkpoint, strings.Repeat(large, 3))
			c.set(8000+checkpoint-1, "done")
		}},
		"large values that come and go": {8000, 40, func(c *chained, checkpoint int) {
			c.set(8000+checkpoint, strings.Repeat(large, 3))
			c.set(8000+checkpoint-1, "")
		}},
		"large and small changes in turn": {8000, 40, func(c *chained, checkpoint int) {
			c.set(largeKeys+checkpoint, "small")
			for key := range checkpoint % 2 * largeKeys {
				c.set(key, large)
			}
		}},
	} {
		limits := threshold.Default()
		limits.MinRewrite = 4 << 10
		c := newChained(t, limits)
		for key := range workload.keys {
			c.set(key, strings.Repeat("x", workload.size))
		}
		var most float64
		for i := range 40 {
			workload.change(c, i)
			c.checkpoint(true, func() {})
			most = max(most, float64(c.last.Size())/float64(c.liveBytes()))
		}
		if most >= 2 {
			t.Errorf("%s: the chain has grown to %.1f times the state", name, most)
		}
		c.restart()
	}
}

// With a fifth of the state new at each barrier, counting that as changes would rewrite it all each time.
func TestGrowthIsWrittenAboutOnce(t *testing.T) {
	limits := threshold.Default()
	limits.MinRewrite = 4 << 10
	c := newChained(t, limits)
	var written int64
	for range 12 {
		for range max(2000, len(c.model)/4) {
			c.set(len(c.model), strings.Repeat("x", 40))
		}
		written += c.checkpoint(true, func() {})
	}
	if live := c.liveBytes(); written > live+live/5 || c.last.Size() > live+live/10 {
		t.Errorf("for %d bytes of state, %d have been written, and the chain has %d", live, written, c.last.Size())
	}
	c.restart()
}

func TestBarrierEncodesNothing(t *testing.T) {
	tr := newTrap(t, func() { t.Error("a value has been encoded") })
	tr.first = "encode"
	tr.mustCapture(t)
}

// An entry remembers the number of the interval in which it has changed, and those numbers come round again.
func TestChangeIsSeenAfterTheIntervalsHaveWrappedAround(t *testing.T) {
	limits := threshold.Default()
	limits.MinRewrite = 0
	c := newChained(t, limits)
	c.set(1, "old")
	c.checkpoint(true, func() {})
	c.interval = math.MaxUint16
	c.checkpoint(true, func() {})
	c.set(1, "new")
	c.checkpoint(true, func() {})
	c.restart()
}
