package streams

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
)

func discard[T any]() weir.Sink[T, struct{}] {
	return weir.EachFunc(func(context.Context, T) error { return nil })
}

func TestOperatorSettingsReachThePlan(t *testing.T) {
	job := weir.NewJob("job", weir.Config{Parallelism: 2})
	a := weir.Map(weir.From(job, "in", archive{}), itself)
	b := weir.Map(a, itself).StartNewChain().MaxParallelism(7)
	c := weir.Filter(b, func(int) bool { return true }).BufferTimeout(time.Second)
	d := weir.Map(c, itself).Name("alone").DisableChaining()
	e := weir.Map(d, itself).Name("heavy").SlotSharingGroup("big").Parallelism(3)
	weir.To(e, "out", discard[int]()).Parallelism(3)
	plan := testutil.Must(job.Plan())

	type vertex struct {
		Name, Group      string
		Parallelism, Max int
	}
	var got []vertex
	for _, v := range plan.Vertices {
		got = append(got, vertex{v.Name, v.SlotSharingGroup, v.Parallelism, v.MaxParallelism})
	}
	expect(t, got, vertex{"in → map", "default", 2, 128}, vertex{"map-2 → filter", "default", 2, 7},
		vertex{"alone", "default", 2, 128}, vertex{"heavy → out", "big", 3, 128})
	expect(t, []time.Duration{plan.Stream.Nodes[2].BufferTimeout, plan.Stream.Nodes[3].BufferTimeout}, 5*time.Millisecond, time.Second)
}

func TestAllMistakesComeBackTogether(t *testing.T) {
	type secret struct{ hidden int }
	job := weir.NewJob("job", weir.Config{StateMemory: 1 << 20})
	in := weir.From(job, "in", archive{})
	in.SetAsideFuture(time.Hour)
	epoch := func(int) time.Time { return time.Unix(0, 0) }
	in.EventTime(epoch, 0).EventTime(epoch, 5)
	weir.Late[int](in)
	weir.Map(in.Rebalance(), itself).Name("mapped").EventTime(epoch, 0)
	weir.KeyBy(in, itself).Tumbling(time.Hour).Late()
	weir.ProcessFunc(weir.KeyBy(in, func(int) float64 { return 0 }), "floats", func(*weir.Context[float64, int], weir.Value[int], int) error { return nil })
	weir.ProcessFunc(weir.KeyBy(in, itself), "brief", func(*weir.Context[int, int], weir.Value[int], int) error { return nil }, weir.TTL(30))
	secrets := weir.ProcessFunc(weir.KeyBy(in, itself), "secrets", func(_ *weir.Context[int, int], v weir.Value[secret], n int) error {
		v.Set(secret{v.Get().hidden + n})
		return nil
	})
	weir.Side(secrets, negative)
	sessions := weir.Aggregate(weir.KeyBy(in, itself).Sessions(time.Microsecond), "sessions", func(a, b int) int { return a + b }, nil)
	weir.Late[string](sessions)
	weir.To(in.Forward(), "in", discard[int]()).Parallelism(2)

	err := job.Run(t.Context())
	testutil.ErrorContains(t, err,
		"state memory budget needs a backend on disk",
		`operator "in": nothing reads its future records`,
		`operator "in": it is given EventTime twice`,
		`operator "in": EventTime is given 5ns; it must be whole milliseconds`,
		`operator "in": it has no output for late records; Late takes`,
		`operator "brief": state "value" has a time to live of 30ns`,
		`operator "mapped": EventTime applies only`,
		"Late is called on tumbling windows of 1h0m0s, of which 0 operators have been made",
		`operator "floats": its key`,
		`operator "secrets": state "value"`, "hidden",
		`operator "secrets": it has no output for side negative`,
		`operator "sessions": the gap is 1µs`,
		`operator "sessions": sessions merge`,
		`operator "sessions": its late records are of type int, not string`,
		"forward edge",
	)
	if strings.Contains(err.Error(), "panic") {
		t.Error(err)
	}
}

func TestOperatorThatNothingReadsIsLogged(t *testing.T) {
	var log bytes.Buffer
	job := weir.NewJob("job", weir.Config{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))})
	in := weir.From(job, "in", archive{})
	weir.To(weir.Map(in, itself), "out", discard[int]())
	weir.Map(in, itself).Name("forgotten")
	if err := job.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := log.String(); strings.Count(got, "nothing reads") != 1 || !strings.Contains(got, "operator=forgotten") {
		t.Errorf("the log has %q", got)
	}
}
