package table

import (
	"fmt"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/restart"
)

// Rekey returns the same rows under other keys. Two rows may swap keys between two barriers, but if
// they have the same one at a barrier, the job ends.
func Rekey[K, N comparable, V any](t Table[K, V], name string, key func(K, V) N) Table[N, V] {
	return settle(GroupBy(t, key).members(), name)
}

// settle makes a table of groups that have at most one member at each barrier.
//
// When a row's path changes, its old version leaves by one path and its new one comes by another,
// in either order. But each path is in order. So a key keeps the latest word of each, and once all
// have been heard, which is at the barrier, only one has a row.
func settle[K, Path comparable, V any](members weir.Stream[member[K, Path, V]], name string) Table[K, V] {
	return Table[K, V]{updates: weir.Process(byGroup(members), name, newSettler[K, Path, V])}
}

// A claim is a row that has come to a key by some path.
type claim[Path comparable, V any] struct {
	Path Path
	Row  V
}

type settler[K, Path comparable, V any] struct {
	claims weir.Value[[]claim[Path, V]]
	fold   fold[V]
	// contested has two of the paths to each key that has several rows.
	contested map[K][2]Path
}

func newSettler[K, Path comparable, V any](s *weir.Setup[K, update[K, V]]) *settler[K, Path, V] {
	s.RequireHistory(1)
	claims := weir.NewValue[[]claim[Path, V]](s, "row")
	fold := newFold(s, func() version[V] {
		all := claims.Get()
		if len(all) == 0 {
			return version[V]{}
		}
		return version[V]{all[len(all)-1].Row, true}
	})
	return &settler[K, Path, V]{claims, fold, map[K][2]Path{}}
}

func (s *settler[K, Path, V]) Process(c *weir.Context[K, update[K, V]], m member[K, Path, V]) error {
	s.fold.touch()
	claims := slices.DeleteFunc(s.claims.Get(), func(c claim[Path, V]) bool { return c.Path == m.Key })
	if m.New.Exists {
		claims = append(claims, claim[Path, V]{m.Key, m.New.Row})
	}
	versionOf(claims, len(claims) > 0).store(s.claims)
	if len(claims) > 1 {
		s.contested[c.Key()] = [2]Path{claims[0].Path, claims[1].Path}
	} else {
		delete(s.contested, c.Key())
	}
	return nil
}

func (s *settler[K, Path, V]) BeforeBarrier(*weir.Emitter[update[K, V]]) error {
	for key, paths := range s.contested {
		return restart.Permanent(fmt.Errorf("the key %v has two rows, from %v and %v; to combine such rows, use GroupBy", key, paths[0], paths[1]))
	}
	return nil
}
