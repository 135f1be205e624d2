package table

import "github.com/weir/weir"

// A matcher returns the row of a join for a left row and the right one that it may have.
type matcher[L, R, O any] func(left L, right version[R]) version[O]

func inner[L, R, O any](combine func(L, R) O) matcher[L, R, O] {
	return func(left L, right version[R]) version[O] {
		return mapVersion(right, func(right R) O { return combine(left, right) })
	}
}

func outer[L, R, O any](combine func(L, *R) O) matcher[L, R, O] {
	return func(left L, right version[R]) version[O] { return version[O]{combine(left, right.pointer()), true} }
}

// Join returns a row for each key that both tables have. Its name is its identity in checkpoints.
func Join[K comparable, L, R, O any](left Table[K, L], right Table[K, R], name string, combine func(L, R) O) Table[K, O] {
	return joinByKey(left, right, name, inner(combine))
}

// LeftJoin is like [Join], for each key of the left table. A missing right row is nil.
func LeftJoin[K comparable, L, R, O any](left Table[K, L], right Table[K, R], name string, combine func(L, *R) O) Table[K, O] {
	return joinByKey(left, right, name, outer(combine))
}

func joinByKey[K comparable, L, R, O any](left Table[K, L], right Table[K, R], name string, match matcher[L, R, O]) Table[K, O] {
	return Table[K, O]{updates: weir.CoProcess(left.keyed(), right.keyed(), name, func(s *weir.Setup[K, update[K, O]]) *keyJoin[K, L, R, O] {
		s.RequireHistory(1)
		s.RequireHistory(2)
		j := &keyJoin[K, L, R, O]{left: weir.NewValue[L](s, "left"), right: weir.NewValue[R](s, "right")}
		j.fold = newFold(s, func() version[O] {
			row, ok := j.left.Lookup()
			if !ok {
				return version[O]{}
			}
			return match(row, versionOf(j.right.Lookup()))
		})
		return j
	})}
}

type keyJoin[K comparable, L, R, O any] struct {
	left  weir.Value[L]
	right weir.Value[R]
	fold  fold[O]
}

func (j *keyJoin[K, L, R, O]) ProcessLeft(_ *weir.Context[K, update[K, O]], u update[K, L]) error {
	j.fold.touch()
	u.New.store(j.left)
	return nil
}

func (j *keyJoin[K, L, R, O]) ProcessRight(_ *weir.Context[K, update[K, O]], u update[K, R]) error {
	j.fold.touch()
	u.New.store(j.right)
	return nil
}

// JoinOn joins each left row with the right row whose key is its foreign key. The result has the
// keys of the left table. Its name is its identity in checkpoints.
func JoinOn[K, F comparable, L, R, O any](left Table[K, L], right Table[F, R], name string, foreignKey func(L) F, combine func(L, R) O) Table[K, O] {
	return joinByForeignKey(left, right, name, foreignKey, inner(combine))
}

// LeftJoinOn is like [JoinOn], and keeps the left rows without a right one, which is then nil.
func LeftJoinOn[K, F comparable, L, R, O any](left Table[K, L], right Table[F, R], name string, foreignKey func(L) F, combine func(L, *R) O) Table[K, O] {
	return joinByForeignKey(left, right, name, foreignKey, outer(combine))
}

// joinByForeignKey sends each left row to the subtask of its foreign key, and the result back to that
// of its own key.
func joinByForeignKey[K, F comparable, L, R, O any](left Table[K, L], right Table[F, R], name string, foreignKey func(L) F, match matcher[L, R, O]) Table[K, O] {
	const suffix = "/by-foreign-key"
	referrers := GroupBy(left, func(_ K, row L) F { return foreignKey(row) }).members()
	matches := weir.CoProcess(byGroup(referrers), right.keyed(), name+suffix, func(s *weir.Setup[F, member[K, F, O]]) *foreignJoin[K, F, L, R, O] {
		s.RequireHistory(1)
		s.RequireHistory(2)
		j := &foreignJoin[K, F, L, R, O]{left: weir.NewOrderedMap[K, L](s, "left"), right: weir.NewValue[R](s, "right"), match: match}
		j.rightChanged = weir.NewDeferred(s, j.rematch)
		return j
	})
	joined := settle(matches, name)
	joined.helper = helperOf(matches, suffix)
	return joined
}

// A foreignJoin holds a right row and the left ones that refer to it.
type foreignJoin[K, F comparable, L, R, O any] struct {
	left         weir.OrderedMap[K, L]
	right        weir.Value[R]
	rightChanged weir.Deferred[struct{}]
	match        matcher[L, R, O]
}

func (j *foreignJoin[K, F, L, R, O]) ProcessLeft(c *weir.Context[F, member[K, F, O]], m member[F, K, L]) error {
	result := member[K, F, O]{Group: m.Key, Key: m.Group}
	if m.New.Exists {
		j.left.Set(m.Key, m.New.Row)
		result.New = j.match(m.New.Row, versionOf(j.right.Lookup()))
	} else {
		j.left.Delete(m.Key)
	}
	c.Emit(result)
	return nil
}

func (j *foreignJoin[K, F, L, R, O]) ProcessRight(_ *weir.Context[F, member[K, F, O]], u update[F, R]) error {
	j.rightChanged.Get()
	u.New.store(j.right)
	return nil
}

// rematch joins all left rows anew, once for any number of changes to their right one.
func (j *foreignJoin[K, F, L, R, O]) rematch(c *weir.Context[F, member[K, F, O]], _ *struct{}) error {
	right := versionOf(j.right.Lookup())
	for key, row := range j.left.All() {
		c.Emit(member[K, F, O]{Group: key, Key: c.Key(), New: j.match(row, right)})
	}
	return nil
}
