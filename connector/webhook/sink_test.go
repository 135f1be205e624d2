package webhook_test

import (
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/webhook"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/weirtest"
)

// The receiver drops repeated keys, so the sink is held to the contract of exactly once.
func TestContract(t *testing.T) {
	t.Parallel()
	weirtest.SinkContract[int, webhook.Txn]{
		Into: func(t *testing.T) (func() weir.Sink[int, webhook.Txn], func() []int) {
			e := &receiver{t: t}
			server := httptest.NewServer(e)
			t.Cleanup(server.Close)
			size := 1
			return func() weir.Sink[int, webhook.Txn] {
				size++
				return webhook.JSON[int](server.URL).BatchSize(size)
			}, e.numbers
		},
		Record: func(n int) int { return n },
	}.Run(t)
}

func TestChaos(t *testing.T) {
	t.Parallel()
	weirtest.Chaos(t, weir.Config{Parallelism: 2}, 20, func(t *testing.T) weirtest.Trial[int] {
		e := &receiver{t: t, latency: time.Millisecond, respond: func(w http.ResponseWriter, _ request, n int) {
			if n%7 == 3 {
				w.WriteHeader(http.StatusBadGateway)
			}
		}}
		size := 4
		return weirtest.Trial[int]{
			Build: func(job *weir.Job) {
				size++
				all := upTo(200)
				paced := weir.Map(weir.From(job, "in", weirtest.Records(all[:100], all[100:])), func(n int) int {
					time.Sleep(20 * time.Millisecond)
					return n
				})
				weir.To(paced, "out", e.sink().BatchSize(size))
			},
			Committed: e.numbers,
		}
	})
}

func TestBodies(t *testing.T) {
	t.Parallel()
	const array, lines = "application/json", "application/x-ndjson"
	for name, c := range map[string]struct {
		sink        *webhook.Sink[int]
		contentType string
		want        []string
	}{
		"array":          {webhook.JSON[int](anyURL), array, []string{"[1,22,333]"}},
		"by records":     {webhook.JSON[int](anyURL).BatchSize(2), array, []string{"[1,22]", "[333]"}},
		"just fits":      {webhook.JSON[int](anyURL).BatchBytes(6), array, []string{"[1,22]", "[333]"}},
		"one byte short": {webhook.JSON[int](anyURL).BatchBytes(5), array, []string{"[1]", "[22]", "[333]"}},
		"lines":          {webhook.JSONLines[int](anyURL).BatchBytes(5), lines, []string{"1\n22\n", "333\n"}},
		"each":           {webhook.JSONEach[int](anyURL), array, []string{"1", "22", "333"}},
		"own type":       {webhook.JSON[int](anyURL).Header("content-type", "text/x"), "text/x", []string{"[1,22,333]"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e := &receiver{t: t}
				testutil.NoError(t, run(t.Context(), weir.Config{}, c.sink.Transport(e), 1, 22, 333))
				testutil.Equal(t, e.bodies(), c.want)
				testutil.Equal(t, e.requests[0].header.Values("Content-Type"), []string{c.contentType})
			})
		})
	}
}

func TestKeysDiffer(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	prepare := func(job, sink string, id weir.TxnID, record int) {
		t.Helper()
		w := testutil.Must(webhook.JSONEach[int](anyURL).Open(t.Context(), weir.Start{Job: job, Sink: sink}, id.Subtask))
		testutil.NoError(t, w.Write(record))
		testutil.NoError(t, w.Write(record))
		txn, _, err := w.Prepare(id, false)
		testutil.NoError(t, err)
		for _, b := range txn.Batches {
			if seen[b.Key] || uuid.Validate(b.Key) != nil {
				t.Errorf("the key %q is repeated, or no UUID", b.Key)
			}
			seen[b.Key] = true
		}
	}
	prepare("a", "b c", weir.TxnID{}, 0)
	prepare("a b", "c", weir.TxnID{}, 0)
	prepare("a\r\né", "c", weir.TxnID{}, 0)
	prepare("a b", "d", weir.TxnID{}, 0)
	prepare("a b", "c", weir.TxnID{Lineage: "x"}, 0)
	prepare("a b", "c", weir.TxnID{Checkpoint: checkpoint.ID{Epoch: 1}}, 0)
	prepare("a b", "c", weir.TxnID{Checkpoint: checkpoint.ID{Seq: 1}}, 0)
	prepare("a b", "c", weir.TxnID{Subtask: 1}, 0)
	prepare("a b", "c", weir.TxnID{}, 1)
	testutil.Equal(t, len(seen), 18)
}

func TestWriterAsksForACheckpoint(t *testing.T) {
	t.Parallel()
	for record, want := range map[string]int{"short": 100, strings.Repeat("x", 1_000_000): 17} {
		w := testutil.Must(webhook.JSONEach[string](anyURL).Open(t.Context(), weir.Start{}, 0))
		written := 0
		for ; written <= want && !w.(weir.BufferingWriter).Full(); written++ {
			testutil.NoError(t, w.Write(record))
		}
		testutil.Equal(t, written, want)
	}
}

func TestBadRecordsBecomeDeadLetters(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		type reading struct {
			Name  string
			Value float64
		}
		e := &receiver{t: t}
		job := newJob(weir.Config{})
		in := weirtest.Records([]reading{{"a", 1}, {"b", math.NaN()}, {strings.Repeat("c", 60), 3}, {"d", 4}})
		out := weir.To(weir.From(job, "in", in), "out", webhook.JSON[reading](anyURL).Transport(e).BatchBytes(60))
		dead := weirtest.NewOutput[weir.DeadLetter[string]]("dead")
		dead.Collect(out.DeadLetters())
		testutil.NoError(t, job.Run(t.Context()))

		testutil.Equal(t, e.bodies(), []string{`[{"Name":"a","Value":1},{"Name":"d","Value":4}]`})
		letters := dead.Committed()
		if len(letters) != 2 || !strings.Contains(letters[0].Error, "Value") || !strings.Contains(letters[1].Error, "BatchBytes is 60") {
			t.Errorf("the dead letters are %+v", letters)
		}
	})
}

func TestMistakesEndTheJobAsItStarts(t *testing.T) {
	t.Parallel()
	sink := func() *webhook.Sink[int] { return webhook.JSON[int](anyURL) }
	for _, c := range []struct {
		sink *webhook.Sink[int]
		want string
	}{
		{webhook.JSON[int](""), "the URL must look like"},
		{webhook.JSON[int]("receiver.invalid/" + secret), "the URL must look like"},
		{webhook.JSON[int]("https://me:" + secret + "/x@receiver.invalid"), "the URL must look like"},
		{sink().Header("Authorization: "+secret, ""), "name is not valid"},
		{sink().Header("Authorization", secret+"\n"), "Authorization has a line break"},
		{sink().Header("idempotency-key", secret), "sets the header idempotency-key itself"},
		{sink().BatchSize(0), "BatchSize is 0"},
		{webhook.JSONEach[int](anyURL).BatchSize(2), "JSONEach sends no batches"},
		{sink().BatchBytes(-1), "BatchBytes is -1"},
		{sink().Timeout(0), "Timeout is 0s"},
		{sink().Transport(nil), "Transport is nil"},
		{sink().Divert(nil), "Divert needs a function"},
		{sink().Divert(nil, 200), "200, which is no refusal"},
	} {
		err := run(t.Context(), weir.Config{}, c.sink)
		testutil.ErrorContains(t, err, c.want)
		if !restart.IsPermanent(err) || strings.Contains(err.Error(), secret) {
			t.Errorf("%v: is retried, or shows the secret", err)
		}
	}
}
