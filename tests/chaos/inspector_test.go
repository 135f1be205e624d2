package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
)

// An inspector keeps every kind of keyed state, and checks it against a model.
//
// What a key's nth record does to each shelf depends on the key and n alone, not on the
// record. So whatever the order of arrival, n says what all of the key's state must be,
// and a wrong entry fails the job when it is read. The output shows n itself.
//
// A record reads only some shelves, so that others are written blindly, or stay untouched
// through evictions and checkpoints. At the end of time all are read.
type inspector struct {
	count     weir.Value[int]
	shelves   []shelf
	watermark weir.Value[int64] // at the key's last record

	// The alarms are one more shelf, which can be read only by letting them fire.
	alarms, end weir.Timer
	rung        weir.List[int]
}

// In milliseconds, alarms are set from alarmsFrom on, which only the end of input reaches.
const (
	alarmsFrom = 1_000_000
	alarmTimes = 8
)

// customers is the number of the inspector's keys. The first is hot.
const customers = 40

func customerOf(r record) int {
	if r.Value%4 == 1 {
		return 0
	}
	return (r.Key + r.Value) % customers
}

const customerPrefix = "customer "

func byCustomer(in stream) weir.KeyedStream[string, record] {
	return weir.KeyBy(in, func(r record) string { return customerPrefix + strconv.Itoa(customerOf(r)) })
}

func currentCustomer(c *textContext) int {
	customer, _ := strconv.Atoi(strings.TrimPrefix(c.Key(), customerPrefix)) // it is from byCustomer
	return customer
}

// inspected is the model of the inspector's output.
func inspected(in []record) (out []record) {
	counts := map[int]int{}
	for _, r := range in {
		counts[customerOf(r)]++
		out = append(out, record{Key: customerOf(r), Value: counts[customerOf(r)]})
	}
	for customer, n := range counts {
		out = append(out, record{Key: customer, Value: n, At: 1})
	}
	return out
}

// newInspector declares the shelves from the given one on, and then those before it.
// Another order gives the states other numbers in the store.
func newInspector(s *textSetup, first int, upgraded bool) *inspector {
	in := &inspector{count: weir.NewValue[int](s, "count"), shelves: make([]shelf, len(shelfKinds))}
	for i := range shelfKinds {
		kind := (first + i) % len(shelfKinds)
		in.shelves[kind] = shelfKinds[kind](s, upgraded)
	}
	in.watermark = weir.NewValue[int64](s, "watermark")
	in.rung = weir.NewList[int](s, "rung")
	in.alarms = weir.NewTimer(s, "alarms", func(c *textContext) error {
		in.rung.Append(int(c.Time().UnixMilli()) - alarmsFrom)
		return nil
	})
	in.end = weir.NewTimer(s, "end", in.finish)
	return in
}

// script returns the steps that a customer's nth record takes on a shelf, and whether it
// reads the shelf before them. Half of the records take none.
func script(customer, n, shelf int) (steps []step, reads bool) {
	var random rand.PCG
	random.Seed(uint64(customer*len(shelfKinds)*2+shelf), uint64(n))
	bits := random.Uint64()
	for i := range [...]int{0, 0, 0, 0, 1, 1, 2, 3}[bits%8] {
		steps = append(steps, step{n + i, int(bits >> (8 + 4*i) % 16)})
	}
	return steps, bits>>4%4 == 0
}

// replay returns what a shelf holds after a customer's first n records.
func replay(customer, n, shelf int, model func([]int, step) []int) (items []int) {
	for i := 1; i <= n; i++ {
		steps, _ := script(customer, i, shelf)
		for _, s := range steps {
			items = model(items, s)
		}
	}
	return items
}

func (in *inspector) check(customer, n, i int, got []int, model func([]int, step) []int) error {
	if want := replay(customer, n, i, model); !slices.Equal(got, want) {
		return fmt.Errorf("after %d records, shelf %d of customer %d holds %v, want %v", n, i, customer, got, want)
	}
	return nil
}

func alarmOf(s step) int { return s.n * 5 % alarmTimes }

func alarmsModel(times []int, s step) []int {
	times = slices.DeleteFunc(times, func(t int) bool { return t == alarmOf(s) })
	if !s.clears() {
		times = append(times, alarmOf(s))
	}
	slices.Sort(times)
	return times
}

// checkTime returns an error if a restore has moved the key's watermark, back or ahead.
func (in *inspector) checkTime(c *textContext, r record) error {
	now := max(0, c.Watermark().UnixMilli())
	if before := in.watermark.Get(); now < before || now >= int64(r.At) {
		return fmt.Errorf("the watermark of %s goes from %d to %d, ahead of a record at %d", c.Key(), before, now, r.At)
	}
	in.watermark.Set(now)
	return nil
}

func (in *inspector) Process(c *textContext, r record) error {
	if err := in.checkTime(c, r); err != nil {
		return err
	}
	customer, n := currentCustomer(c), in.count.Get()+1
	in.count.Set(n)
	if n == 1 {
		in.end.Set(time.UnixMilli(alarmsFrom + alarmTimes))
	}
	for i, shelf := range in.shelves {
		steps, reads := script(customer, n, i)
		if reads {
			if err := in.check(customer, n-1, i, shelf.read(), shelf.model); err != nil {
				return err
			}
		}
		for _, s := range steps {
			shelf.change(s)
		}
	}
	steps, _ := script(customer, n, len(in.shelves))
	for _, s := range steps {
		if at := time.UnixMilli(int64(alarmsFrom + alarmOf(s))); s.clears() {
			in.alarms.Cancel(at)
		} else {
			in.alarms.Set(at)
		}
	}
	c.Emit(record{Key: customer, Value: n})
	return nil
}

func (in *inspector) finish(c *textContext) error {
	customer, n := currentCustomer(c), in.count.Get()
	for i, shelf := range in.shelves {
		if err := in.check(customer, n, i, shelf.read(), shelf.model); err != nil {
			return err
		}
	}
	c.Emit(record{Key: customer, Value: n, At: 1})
	return in.check(customer, n, len(in.shelves), slices.Collect(in.rung.All()), alarmsModel)
}

// inspect adds an inspector. Later processes declare its states in another order, and
// perhaps upgrade them.
func (t *topology) inspect(from *node) *node {
	from.read = true
	reorderEvery, upgradeAt := pick(t, 2, 3, 100), pick(t, 1, 2, 3, 100, 100, 100)
	about := fmt.Sprintf("of %s, reordered every %d processes, upgraded after %d", from.name, reorderEvery, upgradeAt)
	return t.add("inspector", about, inspected(from.want), false, func(w *wiring, name string) stream {
		return weir.Process(byCustomer(w.streams[from]), name, func(s *textSetup) *inspector {
			return newInspector(s, w.process/reorderEvery, w.process >= upgradeAt)
		})
	})
}
