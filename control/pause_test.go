package control_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/control"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/weirtest"
)

// slowSink has writers that take some time to prepare, during which their task stands still.
type slowSink struct {
	weir.Sink[int, struct{}]
	takes time.Duration
}

func (s slowSink) Open(ctx context.Context, start weir.Start, subtask int) (weir.Writer[int, struct{}], error) {
	w, err := s.Sink.Open(ctx, start, subtask)
	return slowWriter{w, s.takes}, err
}

type slowWriter struct {
	weir.Writer[int, struct{}]
	takes time.Duration
}

func (w slowWriter) Prepare(id weir.TxnID, last bool) (struct{}, bool, error) {
	time.Sleep(w.takes)
	return w.Writer.Prepare(id, last)
}

func TestCheckpointShowsItsPauseAndBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := weir.NewJob("paused", weir.Config{
			Storage: storage.Memory(), Checkpoints: checkpoint.Config{Interval: time.Hour}, Logger: slog.New(slog.DiscardHandler),
		})
		in := weir.NewInbox[int](job, "in")
		kept := weir.ProcessFunc(weir.KeyBy(in.Stream(), func(n int) int { return n }), "keep", func(c *weir.Context[int, int], last weir.Value[int], n int) error {
			last.Set(n)
			c.Emit(n)
			return nil
		})
		weir.To(in.Stream(), "slow", slowSink{weirtest.NewOutput[int]("slow").Sink(), 100 * time.Millisecond})
		weir.To(kept, "slower", slowSink{weirtest.NewOutput[int]("slower").Sink(), 250 * time.Millisecond})
		h, err := job.Start(t.Context())
		must(t, err)
		defer func() { must(t, h.Stop()) }()
		_, err = in.Push(t.Context(), 1)
		must(t, err)
		synctest.Wait()
		_, err = h.Checkpoint(t.Context())
		must(t, err)

		r := h.Status().Checkpoints.Latest
		if r.Pause() != 250*time.Millisecond || r.Size == 0 || r.Uploaded == 0 {
			t.Fatalf("the pause is %v, in %+v", r.Pause(), r)
		}
		gauge := func(name string, value any) exchange {
			line := fmt.Sprintf("last_checkpoint_%s{weir_job=\"paused\",weir_job_id=%q} %v\n", name, h.Status().ID, value)
			return exchange{name: name, route: "GET /metrics", code: 200, answer: line}
		}
		check(t, control.Handler(h, ""),
			exchange{name: "history", route: "GET /v1/checkpoints", code: 200, answer: fmt.Sprintf(`"pause_ms":250,"bytes":%d,"uploaded_bytes":%d,`, r.Size, r.Uploaded)},
			gauge("pause_seconds", 0.25), gauge("size_bytes", r.Size), gauge("uploaded_bytes", r.Uploaded))
	})
}
