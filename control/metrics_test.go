package control_test

import (
	"context"
	"log/slog"
	"math"
	"net/http/httptest"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/control"
	"github.com/weir/weir/internal/control/api"
)

// measuring has a metric of each kind, and a gauge that JSON has no number for.
type measuring struct {
	seen  weir.Counter
	ratio weir.Gauge
	sizes weir.Histogram
}

func (m measuring) Process(c *weir.Context[int, int], n int) error {
	m.seen.Add(1)
	m.ratio.Set(math.Inf(1))
	m.sizes.Observe(2)
	c.Emit(n)
	return nil
}

func TestRoutesFollowTheGraphThatRuns(t *testing.T) {
	job := weir.NewJob("measured", weir.Config{Logger: slog.New(slog.DiscardHandler)})
	in := weir.NewInbox[int](job, "in")
	measured := weir.Process(weir.KeyBy(in.Stream(), func(n int) int { return n }), "measure", func(s *weir.Setup[int, int]) measuring {
		weir.NewValue[int](s, "last", weir.Queryable())
		return measuring{weir.NewCounter(s, "seen"), weir.NewGauge(s, "ratio"), weir.NewHistogram(s, "sizes", 1, 10)}
	})
	weir.To(measured, "out", weir.EachFunc(func(context.Context, int) error { return nil }))
	h, err := job.Start(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, h.Stop()) })
	must(t, h.Rescale(t.Context(), 64))
	var receipt weir.Receipt
	for n := range 200 {
		receipt, err = in.Push(t.Context(), n)
		must(t, err)
	}
	must(t, receipt.Wait(t.Context()))
	id, err := h.Checkpoint(t.Context())
	must(t, err)

	handler := control.Handler(h, "")
	check(t, handler, []exchange{
		{name: "stream", route: "GET /v1/plan/stream", code: 200, answer: `"parallelism":64`},
		{name: "job", route: "GET /v1/plan/job", code: 200, answer: `"operators":["measure","out"]`},
		{name: "execution", route: "GET /v1/plan/execution", code: 200, answer: `"subtask":63`},
		{name: "physical", route: "GET /v1/plan/physical", code: 200, answer: `"worker":"local","slot":63`},
		{name: "no such layer", route: "GET /v1/plan/logical", code: 404, answer: "physical"},
		{name: "states", route: "GET /v1/states", code: 200, answer: `[{"operator":"measure","state":"last"}]`},
		{name: "phases", route: "GET /v1/checkpoints/" + id.String(), code: 200, answer: `"subtask":63,"delay_ms":`},
		{name: "no such checkpoint", route: "GET /v1/checkpoints/0-0", code: 404, answer: "history"},
		{name: "sums", route: "GET /v1/metrics", code: 200, answer: `{"name":"seen","kind":"counter","value":200},` +
			`{"name":"ratio","kind":"gauge","value":null},{"name":"sizes","kind":"histogram","value":400,"count":200}`},
	}...)

	server := httptest.NewServer(handler)
	defer server.Close()
	client, err := api.NewClient(server.URL, "", nil)
	must(t, err)
	m, err := api.Get[api.Metrics](t.Context(), client, api.MetricsPath)
	must(t, err)
	if len(m.Chains) != 2 || len(m.Chains[1].Subtasks) != 64 || len(m.Chains[1].Operators) != 2 {
		t.Errorf("got %+v", m)
	}
}
