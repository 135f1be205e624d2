package upgrade

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/codec"
	"github.com/weir/weir/savepoint"
)

// hot gives one key so much that it has pages of a join, overflowed windows, chunks of a list and a
// tree of partial merges.
func hot[K comparable, V any](key K, value func(int) V, migrations []codec.Migration) program {
	return func(in weir.Stream[int]) weir.Stream[string] {
		keyed := func(s weir.Stream[int]) weir.KeyedStream[K, V] {
			return weir.KeyBy(weir.Map(s, value).Parallelism(1), func(V) K { return key })
		}
		show := func(c *weir.Context[K, string], _ weir.Window, records iter.Seq[V]) error {
			c.Emit(fmt.Sprintf("%v %+v", c.Key(), slices.Collect(records)))
			return nil
		}
		last := weir.Filter(in, func(i int) bool { return i == all-1 }).Parallelism(1)
		pairs := weir.IntervalJoin(keyed(in), keyed(last), "join", 0, time.Hour, func(l, r V) string { return fmt.Sprintf("%+v %+v", l, r) })
		// Each record has a window of its own, which stays open.
		own := keyed(in).Windows(func(_ V, t time.Time) []weir.Window { return []weir.Window{{Start: t, End: t.Add(time.Hour)}} })
		oldest := weir.Reduce(keyed(in).Sliding(100*time.Millisecond, time.Millisecond), "sliding", func(a, _ V) V { return a })
		return pairs.Migrate(migrations...).Union(
			weir.ProcessWindow(own, "own", show).Migrate(migrations...),
			weir.ProcessWindow(keyed(in).Tumbling(time.Hour), "list", show).Migrate(migrations...),
			weir.Map(oldest.Migrate(migrations...), func(r weir.Result[K, V]) string {
				// Results from before the change would differ in their types.
				if r.Window.End.UnixMilli() <= half+1 {
					return "earlier"
				}
				return fmt.Sprintf("%d %v %+v", r.Window.End.UnixMilli(), r.Key, r.Value)
			}))
	}
}

func TestHotKeyIsMigratedWhole(t *testing.T) {
	onEachBackend(t, func(r *rig) {
		path := r.stopAt(hot(7, orders.value, nil), half)
		dump := strings.Join(r.dump(path, savepoint.Filter{}), "")
		for _, state := range []string{"waiting/left pages", "overflow", "panes/merged"} {
			if !strings.Contains(dump, fmt.Sprintf(`"state":%q`, state)) {
				r.Fatalf("the savepoint has no state %q", state)
			}
		}
		r.restore(path)
		r.cfg.Parallelism = 3
		r.wantExact(hot(named(7), remarks(nil).value, slices.Concat(migration(named), migration(toRemark))))
	})
}
