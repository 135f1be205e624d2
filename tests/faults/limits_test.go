package faults

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/weirtest"
)

// Each job holds one string of 1 MiB so many times that it would take 2 GiB as bytes.
func TestWhatIsOverALimitIsRefusedBeforeItIsEncoded(t *testing.T) {
	const copies = 2 << 10
	page := strings.Repeat("x", 1<<20)
	discard := weir.EachFunc(func(context.Context, string) error { return nil })
	byNothing := func(string) int { return 0 }
	for name, build := range map[string]func(pages weir.Stream[string]){
		"loop": func(pages weir.Stream[string]) {
			burst := copies
			weir.To(weir.Loop(pages, "loop", func(s weir.Stream[string]) (again, out weir.Stream[string]) {
				s = weir.FlatMap(s, func(page string, emit func(string)) error {
					time.Sleep(100 * time.Microsecond)
					for range burst {
						emit(page)
					}
					burst = 1
					return nil
				})
				return s, s
			}), "out", discard)
		},
		"transaction": func(pages weir.Stream[string]) {
			weir.To(pages, "transaction", weir.CommitFunc(func(context.Context, weir.TxnID, []string) error { return nil }))
		},
		"slice": func(pages weir.Stream[string]) {
			weir.ProcessFunc(weir.KeyBy(pages, byNothing), "slice", func(_ *weir.Context[int, string], v weir.Value[[]string], page string) error {
				v.Set(append(v.Get(), page))
				return nil
			})
		},
		"map": func(pages weir.Stream[string]) {
			all := map[int]string{}
			weir.ProcessFunc(weir.KeyBy(pages, byNothing), "map", func(_ *weir.Context[int, string], v weir.Value[map[int]string], page string) error {
				all[len(all)] = page
				v.Set(all)
				return nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.cfg.Parallelism, r.cfg.Checkpoints.Interval = 1, time.Second
				job := weir.NewJob("large", r.cfg)
				build(weir.From(job, "in", weirtest.Records(slices.Repeat([]string{page}, copies))))
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				h := r.start(job)
				err := h.Wait()
				runtime.ReadMemStats(&after)

				r.wantError(err, codec.ErrTooLarge, name)
				equal(r, "restarts", h.Status().Restarts, 0)
				if spent := (after.TotalAlloc - before.TotalAlloc) >> 20; spent > 512 || len(err.Error()) > 300 {
					r.Errorf("the refusal has allocated %d MiB, and says: %.400v", spent, err)
				}
			})
		})
	}
}
