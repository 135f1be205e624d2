package weir

import (
	"github.com/weir/weir/internal/task/operator"
)

// A Partial is what some of a key's records in one subtask have come to.
type Partial[K comparable, A any] struct {
	Key   K
	Value A
}

// Combine folds records by key before the shuffle, in an operator with the job's parallelism. So a hot
// key costs the subtask that owns it no more than any other key. The accumulator starts as the zero A,
// and add may change it in place.
//
// A subtask sends its partial results before each barrier, and whenever it has some thousands. They are
// never state, and carry the timestamp that the records of a [BarrierListener] do, so they are of no
// use to windows.
func Combine[K comparable, T, A any](s KeyedStream[K, T], name string, add func(acc A, v T) A) KeyedStream[K, Partial[K, A]] {
	n := addLocal(s.stream.core.job, name, func(sc *scope, out *Emitter[Partial[K, A]]) {
		var partials operator.KeyBuffer[K, A]
		flush := func() {
			for i := range partials.Entries {
				out.Emit(Partial[K, A](partials.Entries[i]))
			}
			partials.Reset()
		}
		sc.OnBarrier(flush)
		hasher := operator.NewLocalHasher[K]()
		operator.Input(sc.local, func(v T) {
			key := s.key(v)
			acc, added := partials.At(key, hasher.Hash(key))
			*acc = add(*acc, v)
			if added && len(partials.Entries) >= sc.local.Env.Thresholds.PartialKeys {
				flush()
			}
		})
	})
	s.stream.core.checkKeyable(n)
	connect(s.stream, n, 1)
	return KeyBy(outputOf[Partial[K, A]](n, ""), func(p Partial[K, A]) K { return p.Key })
}
