package table_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/table"
	"github.com/weir/weir/weirtest"
)

func describe(record string, row *int) string {
	if row == nil {
		return record + " nil"
	}
	return fmt.Sprint(record, " ", *row)
}

func onKeyOne(s weir.Stream[string]) weir.KeyedStream[int, string] {
	return weir.KeyBy(s, func(string) int { return 1 })
}

func TestLookupSeesTheTableAsItIs(t *testing.T) {
	weirtest.Run(t, weir.Config{Parallelism: 2}, func(t *testing.T, h *weirtest.Harness) {
		records, changes, out := weirtest.NewInput[string](h, "records"), weirtest.NewInput[change](h, "changes"), weirtest.NewOutput[string]("out")
		h.Start(func(job *weir.Job) {
			out.Collect(table.Lookup(onKeyOne(records.Stream(job)), table.FromChanges(changes.Stream(job), "rows"), "lookup", describe))
		})
		records.Send("a")
		changes.Send(set(1, 10), set(2, 20))
		h.Checkpoint()
		records.Send("b")
		changes.Send(remove(1))
		h.Checkpoint()
		records.Send("c")
		testutil.Equal(t, out.Take(), []string{"a nil", "b 10", "c nil"})
	})
}

func TestLookupAsOfSeesTheTableAsItWas(t *testing.T) {
	weirtest.Run(t, weir.Config{Parallelism: 2}, func(t *testing.T, h *weirtest.Harness) {
		records, changes, out := weirtest.NewInput[string](h, "records"), weirtest.NewInput[change](h, "changes"), weirtest.NewOutput[string]("out")
		late := weirtest.NewOutput[string]("late")
		h.Start(func(job *weir.Job) {
			joined, tooLate := table.LookupAsOf(onKeyOne(records.Stream(job)), changes.Stream(job), "as of", describe)
			out.Collect(joined)
			late.Collect(tooLate)
		})
		at := time.UnixMilli
		advance := func(ms int64) {
			records.Watermark(at(ms))
			changes.Watermark(at(ms))
		}
		records.SendAt("d", at(30))
		records.SendAt("a", at(9))
		records.SendAt("b", at(10))
		changes.SendAt(remove(1), at(30))
		changes.SendAt(set(1, 100), at(10))
		changes.SendAt(set(1, 200), at(10))
		h.Crash()
		h.Config.Parallelism = 3
		h.Restore()
		records.SendAt("c", at(10))
		testutil.Equal(t, out.Take(), nil)
		advance(20)
		testutil.Equal(t, out.Take(), []string{"a nil", "b 200", "c 200"})

		records.SendAt("late", at(20))
		changes.SendAt(set(1, 300), at(15))
		changes.SendAt(set(1, 50), at(5))
		records.SendAt("e", at(21))
		advance(30)
		testutil.Equal(t, out.Take(), []string{"e 300", "d nil"})
		testutil.Equal(t, late.Take(), []string{"late"})
		h.Checkpoint()
		testutil.Equal(t, len(weirtest.Map[int64, struct {
			Row    int
			Exists bool
		}](h, "as of", "changes", 1)), 0)
	})
}
