package state

import (
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// A namespace tells apart the entries that one key has in one table, as Flink's namespaces do for
// windows. Its functions hash an N, and convert it to and from the parts of a stored key.
type namespace[N comparable] struct {
	hash   func(N) uint64         // nil if there is only one N
	time   func([]byte, N) []byte // nil unless the table holds timers
	suffix func([]byte, N) []byte
	parse  func(*snapshot.Key) (N, bool)
}

type none = struct{}

var noNamespace = namespace[none]{
	suffix: func(dst []byte, _ none) []byte { return dst },
	parse:  func(k *snapshot.Key) (none, bool) { return none{}, len(k.Suffix) == 0 },
}

func hashInt(n int64) uint64 { return uint64(n) * 0x9E3779B97F4A7C15 }

var intNamespace = namespace[int64]{
	hash:   hashInt,
	suffix: snapshot.AppendInt,
	parse: func(k *snapshot.Key) (int64, bool) {
		if len(k.Suffix) != 8 {
			return 0, false
		}
		return snapshot.ParseInt(k.Suffix), true
	},
}

var pairNamespace = namespace[[2]int64]{
	hash:   func(n [2]int64) uint64 { return hashInt(n[0] ^ int64(hashInt(n[1]))) },
	suffix: func(dst []byte, n [2]int64) []byte { return snapshot.AppendInt(snapshot.AppendInt(dst, n[0]), n[1]) },
	parse: func(k *snapshot.Key) ([2]int64, bool) {
		if len(k.Suffix) != 16 {
			return [2]int64{}, false
		}
		return [2]int64{snapshot.ParseInt(k.Suffix), snapshot.ParseInt(k.Suffix[8:])}, true
	},
}

var stringNamespace = namespace[string]{
	hash:   xxh3.HashString,
	suffix: func(dst []byte, n string) []byte { return append(dst, n...) },
	parse:  func(k *snapshot.Key) (string, bool) { return string(k.Suffix), true },
}
