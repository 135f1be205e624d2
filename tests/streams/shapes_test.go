package streams

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

// eitherWay runs a test with and without chaining, which take different paths.
func eitherWay(t *testing.T, test func(*testing.T, *weirtest.Harness)) {
	for _, unchained := range []bool{false, true} {
		t.Run(fmt.Sprint("unchained=", unchained), func(t *testing.T) { weirtest.Run(t, weir.Config{DisableChaining: unchained}, test) })
	}
}

func TestUnionAndSelect(t *testing.T) {
	eitherWay(t, func(t *testing.T, h *weirtest.Harness) {
		in := weirtest.NewInput[int](h, "in")
		either, twice, keyed := weirtest.NewOutput[int]("either"), weirtest.NewOutput[int]("twice"), weirtest.NewOutput[int]("keyed")
		h.Start(func(job *weir.Job) {
			named := in.Stream(job).LabelBy(func(n int) []string { return []string{fmt.Sprint("two+", n%2), fmt.Sprint("three+", n%3)} })
			either.Collect(named.Select("two+0", "three+0"))
			twice.Collect(named.Select("two+0").Union(named.Select("three+0")))
			keyed.Collect(weir.ProcessFunc(weir.KeyBy(named.Select("three+1"), itself), "keys", func(c *weir.Context[int, int], _ weir.Value[int], _ int) error {
				c.Emit(c.Key())
				return nil
			}))
		})
		in.Send(1, 2, 3, 4, 5, 6)
		expect(t, either.Take(), 2, 3, 4, 6)
		expect(t, testutil.Sorted(twice.Take()), 2, 3, 4, 6, 6)
		expect(t, keyed.Take(), 1, 4)
	})
}

const negative weir.Tag[string] = "negative"

// A ledger adds numbers on the left, and numbers as text on the right.
type ledger struct {
	total    weir.Value[int]
	negative weir.SideOutput[string]
}

func newLedger(s *weir.Setup[bool, int]) ledger {
	return ledger{weir.NewValue[int](s, "total"), weir.NewSideOutput(s, negative)}
}

func (l ledger) ProcessLeft(c *weir.Context[bool, int], n int) error {
	l.total.Set(l.total.Get() + n)
	if n < 0 {
		l.negative.Emit(strconv.Itoa(n))
	}
	c.Emit(l.total.Get())
	if n == 13 {
		return errors.New("unlucky")
	}
	return nil
}

func (l ledger) ProcessRight(c *weir.Context[bool, int], text string) error {
	n, err := strconv.Atoi(text)
	if err != nil {
		return errors.New("no number")
	}
	return l.ProcessLeft(c, n)
}

func TestConnectWithSideOutputAndDeadLetters(t *testing.T) {
	eitherWay(t, func(t *testing.T, h *weirtest.Harness) {
		numbers, texts := weirtest.NewInput[int](h, "numbers"), weirtest.NewInput[string](h, "texts")
		totals, side := weirtest.NewOutput[int]("totals"), weirtest.NewOutput[string]("side")
		deadLeft, deadRight := weirtest.NewOutput[weir.DeadLetter[int]]("left"), weirtest.NewOutput[weir.DeadLetter[string]]("right")
		h.Start(func(job *weir.Job) {
			out := weir.CoProcess(weir.KeyBy(numbers.Stream(job), func(int) bool { return true }),
				weir.KeyBy(texts.Stream(job), func(string) bool { return true }), "ledger", newLedger)
			totals.Collect(out)
			side.Collect(weir.Side(out, negative))
			deadLeft.Collect(weir.DeadLetters[int](out))
			deadRight.Collect(weir.DeadLetters[string](out))
		})
		numbers.Send(5, 13)
		texts.Send("x", "-2")
		// What the failing call had written and emitted stays.
		expect(t, totals.Take(), 5, 18, 16)
		expect(t, side.Take(), "-2")
		expect(t, deadLeft.Take(), weir.DeadLetter[int]{Record: 13, Error: "unlucky"})
		expect(t, deadRight.Take(), weir.DeadLetter[string]{Record: "x", Error: "no number"})
		h.Checkpoint()
		expect(t, []int64{h.Status().Operators[2].DeadLetters}, 2)
	})
}

func TestErrorFailsTheTaskByDefault(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.Operator(h, func(s weir.Stream[string]) weir.Stream[int] { return weir.TryMap(s, strconv.Atoi).Name("parse") })
		in.Send("x", "1")
		testutil.ErrorContains(t, h.Err(), "parse: ", `"x"`)
		expect(t, out.Take())
	})
}

// A pricer looks items up in broadcast prices, and logs its hooks.
type pricer struct {
	prices *weir.BroadcastMap[string, int]
}

func (p pricer) ProcessLeft(out *weir.Emitter[int], item string) error {
	if item == "cheat" {
		p.prices.Set(item, 0)
	}
	price, _ := p.prices.Lookup(item)
	out.Emit(price)
	return nil
}

func (p pricer) ProcessRight(_ *weir.Emitter[int], item string) error {
	p.prices.Set(item, len(item))
	return nil
}

func TestBroadcastWithoutKeysAndHooks(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		items, prices, out := weirtest.NewInput[string](h, "items"), weirtest.NewInput[string](h, "prices"), weirtest.NewOutput[int]("out")
		var hooks [2][]string
		h.Start(func(job *weir.Job) {
			out.Collect(weir.CoTransform(items.Stream(job), prices.Stream(job).Broadcast(), "pricer", func(s weir.Scope) pricer {
				i, _ := s.Subtask()
				s.OnOpen(func(context.Context) error { hooks[i] = append(hooks[i], "open"); return nil })
				s.OnClose(func() error { hooks[i] = append(hooks[i], "close"); return nil })
				return pricer{weir.NewBroadcastMap[string, int](s, "prices")}
			}).Parallelism(2))
		})
		prices.Send("tea")
		items.Send("tea", "tea")
		expect(t, out.Take(), 3, 3)
		items.Send("cheat")
		testutil.ErrorContains(t, h.Err(), `state "prices" may be changed only for a broadcast record`)
		expect(t, hooks[:], []string{"open", "close"}, []string{"open", "close"})
	})
}
