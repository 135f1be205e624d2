package chaos

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/codec"
)

type (
	textSetup   = weir.Setup[string, record]
	textContext = weir.Context[string, record]
)

// A shelf is one keyed state, seen as a list of numbers.
type shelf struct {
	// change does a step to the state, and model does the same to a plain list.
	change func(step)
	model  func([]int, step) []int
	// read returns what the state holds.
	read func() []int
}

// A step is one change to a shelf.
type step struct {
	n    int // the number to store, which is about that of the record among those of its key
	roll int // from 0 to 15; it chooses what is done
}

func (s step) clears() bool { return s.roll < 4 }

// shelfKinds declare the shelves. upgraded says that the job is a later build, whose
// states have other types or a time to live, which the restore has to bring about.
var shelfKinds = []func(s *textSetup, upgraded bool) shelf{
	numberShelf, textShelf, sliceShelf, tableShelf, sumShelf, listShelf, mapShelf,
}

// longTTL ends after all timers of the inspector.
const longTTL = 1000 * time.Hour

func optionIf(wanted bool, option weir.StateOption) []weir.StateOption {
	if !wanted {
		return nil
	}
	return []weir.StateOption{option}
}

// replaced is the model of a state that holds the last number set.
func replaced(_ []int, s step) []int {
	if s.clears() {
		return nil
	}
	return []int{s.n}
}

// valueShelf sets and clears a value without reading it.
func valueShelf[V any](v weir.Value[V], from func(n int) V, to func(V) int) shelf {
	return shelf{
		model: replaced,
		change: func(s step) {
			if s.clears() {
				v.Clear()
			} else {
				v.Set(from(s.n))
			}
		},
		read: func() []int {
			if value, ok := v.Lookup(); ok {
				return []int{to(value)}
			}
			return nil
		},
	}
}

func numberShelf(s *textSetup, upgraded bool) shelf {
	if upgraded {
		return integerShelf[int64](s)
	}
	return integerShelf[int32](s)
}

func integerShelf[N int32 | int64](s *textSetup) shelf {
	return valueShelf(weir.NewValue[N](s, "number"), func(n int) N { return N(n) }, func(n N) int { return int(n) })
}

// textOf spells a number. A few texts outgrow a memtable, and what remote storage inlines.
func textOf(n int) string {
	padding := n % 7
	if n%31 == 0 {
		padding = 17 << 10
	}
	return strconv.Itoa(n) + strings.Repeat(" ", padding)
}

// numberOf is the inverse of textOf, and negative for any other text.
func numberOf(text string) int {
	digits, _, _ := strings.Cut(text, " ")
	if n, err := strconv.Atoi(digits); err == nil && text == textOf(n) {
		return n
	}
	return -1
}

func textShelf(s *textSetup, upgraded bool) shelf {
	return valueShelf(weir.NewValue[string](s, "text", optionIf(upgraded, weir.ClockTTL(longTTL))...), textOf, numberOf)
}

// sliceShelf also changes its value in place, without a Set.
func sliceShelf(s *textSetup, _ bool) shelf {
	v := weir.NewValue[[]int](s, "slice")
	return shelf{
		read: v.Get,
		change: func(s step) {
			if s.clears() {
				v.Clear()
			} else if items := v.Get(); s.roll%2 == 0 && len(items) > 0 {
				items[s.n%len(items)] = s.n
			} else {
				v.Set(append(items, s.n))
			}
		},
		model: func(items []int, s step) []int {
			if s.clears() {
				return nil
			} else if s.roll%2 == 0 && len(items) > 0 {
				items[s.n%len(items)] = s.n
				return items
			}
			return append(items, s.n)
		},
	}
}

// slots is the number of entries that the two kinds of map have at most.
const slots = 12

// slotted is the model of a map, whose entry for n is in the slot n%slots.
func slotted(items []int, s step) []int {
	items = slices.DeleteFunc(items, func(n int) bool { return s.roll == 0 || n%slots == s.n%slots })
	if s.clears() {
		return items
	}
	items = append(items, s.n)
	slices.SortFunc(items, func(a, b int) int { return a%slots - b%slots })
	return items
}

func slotOf(n int) string { return fmt.Sprintf("%02d", n%slots) }

// tableShelf keeps a Go map in a value, and changes it in place.
func tableShelf(s *textSetup, _ bool) shelf {
	v := weir.NewValue[map[string]int](s, "table")
	return shelf{
		model: slotted,
		change: func(s step) {
			switch table := v.Get(); {
			case s.roll == 0:
				v.Clear()
			case s.clears():
				delete(table, slotOf(s.n))
			case table == nil:
				v.Set(map[string]int{slotOf(s.n): s.n})
			default:
				table[slotOf(s.n)] = s.n
			}
		},
		read: func() (items []int) {
			table := v.Get()
			for _, slot := range slices.Sorted(maps.Keys(table)) {
				items = append(items, table[slot])
			}
			return items
		},
	}
}

func mapShelf(s *textSetup, upgraded bool) shelf {
	m := weir.NewOrderedMap[string, []int](s, "map", optionIf(upgraded, weir.TTL(longTTL))...)
	return shelf{
		model: func(items []int, s step) []int {
			if s.roll == 1 && slices.ContainsFunc(items, func(n int) bool { return n%slots >= s.n%slots }) {
				items = slotted(slotted(items, step{s.n + 1, 1}), step{s.n + 2, 1})
			}
			return slotted(items, s)
		},
		change: func(s step) {
			switch {
			case s.roll == 0:
				m.Clear()
			case s.roll == 1:
				// The iteration must see the deletes that run ahead of it.
				for slot := range m.From(slotOf(s.n)) {
					if _, ok := m.Lookup(slot); !ok {
						m.Set("stale", []int{-1})
					}
					m.Delete(slotOf(s.n))
					m.Delete(slotOf(s.n + 1))
					m.Delete(slotOf(s.n + 2))
				}
			case s.clears():
				m.Delete(slotOf(s.n))
			default:
				m.Set(slotOf(s.n), []int{s.n})
			}
		},
		read: func() (items []int) {
			for _, item := range m.All() {
				items = append(items, item...)
			}
			return items
		},
	}
}

// A total has a codec of its own, in which faults strike.
type total struct{ sum int }

func totalCodec(strike func() error) codec.Custom {
	return codec.Versioned("total", 1,
		func(dst []byte, t total) ([]byte, error) { return binary.AppendVarint(dst, int64(t.sum)), strike() },
		func(src []byte, _ int) (total, error) {
			sum, _ := binary.Varint(src)
			return total{int(sum)}, strike()
		})
}

func noFault() error { return nil }

var soundCodecs = []codec.Custom{totalCodec(noFault)}

func sumShelf(s *textSetup, _ bool) shelf {
	sum := weir.NewReducing(s, "sum", func(a, b total) total { return total{a.sum + b.sum} })
	return shelf{
		change: func(s step) {
			if s.clears() {
				sum.Clear()
			} else {
				sum.Add(total{s.n})
			}
		},
		model: func(items []int, s step) []int {
			if s.clears() || len(items) == 0 {
				return replaced(items, s)
			}
			return []int{items[0] + s.n}
		},
		read: func() []int {
			if t, ok := sum.Lookup(); ok {
				return []int{t.sum}
			}
			return nil
		},
	}
}

func listShelf(s *textSetup, upgraded bool) shelf {
	list := weir.NewList[string](s, "list", optionIf(upgraded, weir.TTL(longTTL))...)
	appended := func(s step) []int { return []int{s.n, -s.n, 2 * s.n}[:1+s.roll%3] }
	return shelf{
		change: func(s step) {
			if s.roll < 2 {
				list.Clear()
				return
			}
			for _, n := range appended(s) {
				list.Append(strconv.Itoa(n))
			}
		},
		model: func(items []int, s step) []int {
			if s.roll < 2 {
				return nil
			}
			return append(items, appended(s)...)
		},
		read: func() (items []int) {
			for item := range list.All() {
				n, _ := strconv.Atoi(item) // zero is never wanted
				items = append(items, n)
			}
			return items
		},
	}
}
