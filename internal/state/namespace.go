package state

import (
	"unsafe"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// A namespace tells apart the entries that one key has in one table, as Flink's namespaces do for
// windows. Its functions hash a value of the table's N, which they take by its address, and convert
// it to and from the parts of a stored key.
type namespace struct {
	hash   func(ns unsafe.Pointer) uint64             // nil if there is only one N
	time   func(dst []byte, ns unsafe.Pointer) []byte // nil unless the table holds timers
	suffix func(dst []byte, ns unsafe.Pointer) []byte
	parse  func(k *snapshot.Key, ns unsafe.Pointer) (ok bool)
}

type none = struct{}

var noNamespace = namespace{
	suffix: func(dst []byte, _ unsafe.Pointer) []byte { return dst },
	parse:  func(k *snapshot.Key, _ unsafe.Pointer) bool { return len(k.Suffix) == 0 },
}

func hashInt(n int64) uint64 { return uint64(n) * 0x9E3779B97F4A7C15 }

var intNamespace = namespace{
	hash:   func(ns unsafe.Pointer) uint64 { return hashInt(*(*int64)(ns)) },
	suffix: func(dst []byte, ns unsafe.Pointer) []byte { return snapshot.AppendInt(dst, *(*int64)(ns)) },
	parse: func(k *snapshot.Key, ns unsafe.Pointer) bool {
		if len(k.Suffix) != 8 {
			return false
		}
		*(*int64)(ns) = snapshot.ParseInt(k.Suffix)
		return true
	},
}

var pairNamespace = namespace{
	hash: func(ns unsafe.Pointer) uint64 {
		pair := (*[2]int64)(ns)
		return hashInt(pair[0] ^ int64(hashInt(pair[1])))
	},
	suffix: func(dst []byte, ns unsafe.Pointer) []byte {
		pair := (*[2]int64)(ns)
		return snapshot.AppendInt(snapshot.AppendInt(dst, pair[0]), pair[1])
	},
	parse: func(k *snapshot.Key, ns unsafe.Pointer) bool {
		if len(k.Suffix) != 16 {
			return false
		}
		*(*[2]int64)(ns) = [2]int64{snapshot.ParseInt(k.Suffix), snapshot.ParseInt(k.Suffix[8:])}
		return true
	},
}

var stringNamespace = namespace{
	hash:   func(ns unsafe.Pointer) uint64 { return xxh3.HashString(*(*string)(ns)) },
	suffix: func(dst []byte, ns unsafe.Pointer) []byte { return append(dst, *(*string)(ns)...) },
	parse: func(k *snapshot.Key, ns unsafe.Pointer) bool {
		*(*string)(ns) = string(k.Suffix)
		return true
	},
}

// A due identifies one of a key's timers.
type due[E comparable] struct {
	entry E
	time  int64
}

var (
	timerNamespace  = dueNamespace[none](noNamespace)
	expiryNamespace = dueNamespace[string](stringNamespace)
)

// dueNamespace returns that of a due, given that of the entry with which it starts.
func dueNamespace[E comparable](entries namespace) namespace {
	ns := namespace{
		hash:   func(ns unsafe.Pointer) uint64 { return hashInt((*due[E])(ns).time) },
		time:   func(dst []byte, ns unsafe.Pointer) []byte { return snapshot.AppendInt(dst, (*due[E])(ns).time) },
		suffix: entries.suffix,
		parse: func(k *snapshot.Key, ns unsafe.Pointer) bool {
			(*due[E])(ns).time = snapshot.ParseInt(k.Time)
			return entries.parse(k, ns)
		},
	}
	if entries.hash != nil {
		ns.hash = func(ns unsafe.Pointer) uint64 { return hashInt((*due[E])(ns).time) ^ entries.hash(ns) }
	}
	return ns
}
