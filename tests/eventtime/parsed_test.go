package eventtime

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

// parsed returns the numbers in each line, but for zero.
func parsed(lines weir.Stream[string]) weir.Stream[int] {
	words := weir.FlatMap(lines, func(line string, emit func(string)) error {
		for word := range strings.FieldsSeq(line) {
			emit(word)
		}
		return nil
	})
	return weir.Filter(weir.TryMap(words, strconv.Atoi), func(n int) bool { return n != 0 })
}

func TestTimeThatIsParsedGoesByTheSplitsOfItsSource(t *testing.T) {
	for name, cfg := range map[string]weir.Config{"one reader": {Parallelism: 1}, "two readers": {Parallelism: 2}, "no chains": {Parallelism: 1, DisableChaining: true}} {
		t.Run(name, func(t *testing.T) {
			weirtest.Run(t, cfg, func(t *testing.T, h *weirtest.Harness) {
				in, out := weirtest.NewInput[string](h, "input"), weirtest.NewOutput[string]("output")
				fast, slow := in.Split, in.AddSplit()
				h.Start(func(job *weir.Job) {
					out.Collect(listed(oneKey(parsed(in.Stream(job)).EventTime(at, 0)).Tumbling(10 * ms)))
				})
				fast.Send("1 11", "21")
				expectLines(t, out)
				// Time moves only after the whole line, so 3 is not late.
				slow.Send("2 12 3")
				expectLines(t, out, "0-10 [1 2 3]")

				restart(h)
				fast.SendAt("31", at(1000))
				expectLines(t, out)
				slow.Send("4", "22")
				expectLines(t, out, "10-20 [11 12]")
				testutil.Equal(t, counts(h, "window").Late, 1)
			})
		})
	}
}

func TestParsedTimeHasTheSettingsOfASource(t *testing.T) {
	weirtest.Run(t, weir.Config{Parallelism: 3}, func(t *testing.T, h *weirtest.Harness) {
		const undated = 7
		in, out := weirtest.NewInput[string](h, "input"), weirtest.NewOutput[string]("output")
		future, dead := weirtest.NewOutput[int]("future"), weirtest.NewOutput[weir.DeadLetter[string]]("dead")
		in.AddSplit()
		h.Start(func(job *weir.Job) {
			lines := in.Stream(job).Parallelism(1)
			numbers := parsed(lines).IdleAfter(time.Second).EventTime(func(n int) (t time.Time) {
				if n != undated {
					t = at(n)
				}
				return t
			}, 0)
			future.Collect(numbers.SetAsideFuture(time.Hour))
			dead.Collect(weir.DeadLetters[string](lines))
			out.Collect(listed(oneKey(numbers).Tumbling(10 * ms)))
		})
		ahead := int(time.Now().Add(2 * time.Hour).UnixMilli())
		h.Advance(2 * time.Second)
		in.Send("1 7", strconv.Itoa(ahead), "2", "11")
		expectLines(t, out, "0-10 [1 2]")
		testutil.Equal(t, future.Take(), []int{ahead})
		testutil.Equal(t, dead.Take()[0].Record, "7")
		testutil.Equal(t, counts(h, "input").Read, 4)
	})
}

func TestParsedTimeIsRefusedApartFromItsSource(t *testing.T) {
	for want, build := range map[string]func(lines weir.Stream[string]){
		"must be chained":          func(lines weir.Stream[string]) { parsed(lines).EventTime(at, 0).StartNewChain() },
		"no parallelism":           func(lines weir.Stream[string]) { parsed(lines).EventTime(at, 0).Parallelism(2) },
		"before a shuffle":         func(lines weir.Stream[string]) { parsed(lines.Shuffle()).EventTime(at, 0) },
		"applies only to a source": func(lines weir.Stream[string]) { parsed(lines.Union(lines)).EventTime(at, 0) },
		"is given EventTime twice": func(lines weir.Stream[string]) {
			weir.Map(parsed(lines).EventTime(at, 0), at).EventTime(time.Time.UTC, 0)
		},
		"call SetAsideFuture on the": func(lines weir.Stream[string]) { parsed(lines).SetAsideFuture(time.Hour) },
	} {
		job := weir.NewJob("job", weir.Config{Parallelism: 2})
		build(weir.From(job, "lines", weirtest.Records([]string{"1"})))
		_, err := job.Plan()
		testutil.ErrorContains(t, err, want)
	}
}
