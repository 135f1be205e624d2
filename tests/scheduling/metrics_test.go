package scheduling

import (
	"bytes"
	"context"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/control"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/weirtest"
)

// sums adds up a figure over each operator's subtasks.
func sums(m execution.Metrics, figure func(execution.OperatorMetrics) int64) map[string]int64 {
	totals := map[string]int64{}
	for _, task := range m.Tasks {
		for _, op := range task.Operators {
			if n := figure(op); n != 0 {
				totals[op.Name] += n
			}
		}
	}
	return totals
}

func TestRecordsInAndOut(t *testing.T) {
	for _, unchained := range []bool{false, true} {
		job := newJob(weir.Config{Parallelism: 2, DisableChaining: unchained})
		odd := weir.Filter(numbers(job, "in", 100), func(n int) bool { return n%2 == 1 }).Name("odd")
		twice := weir.FlatMap(odd, func(n int, emit func(int)) error {
			if n == 1 {
				return errPlanned
			}
			emit(n)
			emit(n)
			return nil
		}).Name("twice")
		weir.Map(weir.DeadLetters[int](twice), func(weir.DeadLetter[int]) int { return 0 }).Name("dead")
		collect(hook(tally(twice, "count"), "pass", taking(0)), "out")
		h := start(t, job)
		finish(t, h)
		m := h.Metrics()
		testutil.Equal(t, sums(m, func(op execution.OperatorMetrics) int64 { return op.In }),
			map[string]int64{"in": 100, "odd": 100, "twice": 50, "dead": 1, "count": 98, "pass": 98, "out": 98})
		testutil.Equal(t, sums(m, func(op execution.OperatorMetrics) int64 { return op.Out }), map[string]int64{"in": 100, "odd": 50, "twice": 99, "count": 98, "pass": 98})
		testutil.Equal(t, sums(m, func(op execution.OperatorMetrics) int64 { return op.DeadLetters }), map[string]int64{"twice": 1})
	}
}

func TestBusyIdleAndBlockedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(weir.Config{Checkpoints: rarely, StopGrace: time.Millisecond})
		slow := hook(tally(weir.From(job, "in", naturals(2)), "a"), "slow", taking(time.Millisecond))
		hook(tally(slow, "b"), "quarter", taking(250*time.Microsecond))
		h := start(t, job)
		time.Sleep(10 * time.Second)
		var totals, recent []execution.Times[float64]
		round := func(x float64) float64 { return math.Round(x*20) / 20 }
		m := h.Metrics()
		for _, task := range m.Tasks {
			totals = append(totals, execution.Times[float64]{Busy: round(task.Total.Busy.Seconds() / 10), Idle: round(task.Total.Idle.Seconds() / 10), Blocked: round(task.Total.Blocked.Seconds() / 10)})
			recent = append(recent, execution.Times[float64]{Busy: round(task.Recent.Busy), Idle: round(task.Recent.Idle), Blocked: round(task.Recent.Blocked)})
		}
		want := []execution.Times[float64]{{Blocked: 1}, {Busy: 1}, {Busy: 0.25, Idle: 0.75}}
		testutil.Equal(t, totals, want)
		testutil.Equal(t, recent, want)
		testutil.Equal(t, round(m.Tasks[1].Rate/1000), 1)
		testutil.Equal(t, *m.Tasks[0].Operators[0].Unread, 2*7)
	})
}

func TestWatermarkLateRecordsAndState(t *testing.T) {
	testbackend.Each(t, testbackend.OnDisk(), func(t *testing.T, backend statebackend.Backend) {
		for memory, misses := range map[int64]bool{1: true, 64 << 20: false} {
			weirtest.Run(t, weir.Config{Backend: backend, StateMemory: memory, ScratchDir: t.TempDir()}, func(t *testing.T, h *weirtest.Harness) {
				began := time.Now()
				in, _ := weirtest.Operator(h, func(s stream) stream {
					s.EventTime(func(n int) time.Time { return began.Add(time.Duration(n-1000) * time.Second) }, 0)
					weir.Reduce(weir.KeyBy(s, func(int) int { return 0 }).Tumbling(time.Second), "sum", func(a, _ int) int { return a })
					return tally(s, "count")
				})
				in.Send(upTo(500)...)
				in.Send(3)
				h.Checkpoint()
				h.Advance(time.Second)
				m := h.Handle().Metrics()
				sum, count := m.Tasks[1].Operators[0], m.Tasks[2].Operators[0]
				testutil.Equal(t, sum.Late, 1)
				testutil.Equal(t, sum.WatermarkLag, 502*time.Second+time.Millisecond)
				testutil.Equal(t, count.CacheHits+count.CacheMisses, 501)
				if count.CacheMisses > 0 != misses || count.StateStored == 0 || !misses && count.StateMemory == 0 {
					t.Errorf("with %d bytes: %+v", memory, count)
				}
			})
		}
	})
}

func TestCheckpointPhasesAndFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(weir.Config{Storage: sluggish{storage.Memory(), "00000002"}, Checkpoints: checkpoint.Config{Interval: time.Hour, Timeout: 30 * time.Second}})
		in := weir.NewInbox[int](job, "in")
		weir.To(hook(tally(in.Stream(), "a"), "slow", taking(3*time.Second)), "out", new(hoard))
		h := start(t, job)
		testutil.Must(in.Push(t.Context(), 1))
		synctest.Wait()
		testutil.Must(h.Checkpoint(t.Context()))
		r := h.Status().Checkpoints.Latest
		testutil.Equal(t, r.Tasks, []checkpoint.TaskReport{{Vertex: "in"}, {Vertex: "a → slow → out", Delay: 3 * time.Second}})
		testutil.Equal(t, r.Commit, time.Second)
		if _, err := h.Checkpoint(t.Context()); err == nil {
			t.Fatal("the storage was not too slow")
		}
		testutil.Equal(t, h.Status().Checkpoints.FailedBy, map[checkpoint.Reason]int{checkpoint.TimedOut: 1})
	})
}

func measuring(s weir.Scope) hooked {
	seen, last, sizes := weir.NewCounter(s, "seen"), weir.NewGauge(s, "last"), weir.NewHistogram(s, "sizes", 1, 5)
	return func(n int) error {
		seen.Add(1)
		last.Set(float64(n))
		sizes.Observe(float64(n))
		return nil
	}
}

func get(h http.Handler, path, token string) (int, string) {
	r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+token)
	h.ServeHTTP(w, r)
	return w.Code, w.Body.String()
}

func TestPrometheusGetsConventionalMetrics(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	var h *weir.Handle
	for _, id := range []string{"eu", "us"} {
		job := newJob(weir.Config{ID: id})
		hook(hook(tally(numbers(job, "in", 10), "count"), `a "b"`, measuring), "twin", measuring)
		h = start(t, job)
		finish(t, h)
		registry.MustRegister(control.Collector(h))
	}
	if problems, err := promlint.NewWithMetricFamilies(testutil.Must(registry.Gather())).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("%v: %v", problems, err)
	}
	if code, _ := get(control.Handler(h, "secret"), "/metrics", ""); code != http.StatusUnauthorized {
		t.Errorf("without the token: %d", code)
	}
	_, text := get(control.Handler(h, "secret"), "/metrics", "secret")
	text = strings.ReplaceAll(text, `weir_job="job",weir_job_id="us"`, "…")
	for _, line := range []string{
		`weir_job_state{state="finished",…} 1`,
		`weir_checkpoints_completed_total{…} 1`,
		`weir_checkpoints_failed_total{reason="timeout",…} 0`,
		`# TYPE weir_last_checkpoint_timestamp_seconds gauge`,
		`weir_records_in_total{operator="count",subtask="0",…} 10`,
		`weir_user_seen_total{operator="a \"b\"",subtask="0",…} 10`,
		`weir_user_last{operator="twin",subtask="0",…} 9`,
		`weir_user_sizes_bucket{operator="twin",subtask="0",…,le="5"} 6`,
		`weir_user_sizes_sum{operator="twin",subtask="0",…} 45`,
		`weir_user_sizes_count{operator="twin",subtask="0",…} 10`,
	} {
		if !strings.Contains(text, line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
}

func TestMetricsThatCouldNotBeExportedAreRefused(t *testing.T) {
	job := newJob(weir.Config{})
	hook(hook(numbers(job, "in", 1), "a", measuring), "b", func(s weir.Scope) hooked {
		weir.NewGauge(s, "seen")
		weir.NewGauge(s, "sizes_sum")
		weir.NewCounter(s, "Bad-Name")
		weir.NewHistogram(s, "flat", 2, 2)
		weir.NewGauge(s, "again")
		weir.NewGauge(s, "again")
		return nil
	})
	_, err := job.Plan()
	testutil.ErrorContains(t, err, `gauge "seen" clashes with counter "seen" of operator "a"`, `"sizes_sum" clashes with histogram`, `"Bad-Name" needs a name`,
		`"flat" needs finite bounds`, `"again" clashes with gauge "again" of operator "b"`)
}

func TestProbesFollowTheJobAndNeedNoToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(weir.Config{Restart: restart.FixedDelay{Attempts: 1, Delay: time.Minute}})
		in := weir.NewInbox[int](job, "in")
		weir.To(in.Stream(), "out", weir.EachFunc(func(context.Context, int) error { return errPlanned }))
		handler := control.Handler(start(t, job), "secret")
		expect := func(state string, health, ready int) {
			t.Helper()
			synctest.Wait()
			gotHealth, body := get(handler, "/healthz", "")
			gotReady, _ := get(handler, "/readyz", "")
			testutil.Equal(t, body, state+"\n")
			testutil.Equal(t, []int{gotHealth, gotReady}, []int{health, ready})
		}
		expect("running", 200, 200)
		testutil.Must(in.Push(t.Context(), 1))
		expect("restarting", 200, 503)
		time.Sleep(2 * time.Minute)
		expect("failed", 503, 503)
	})
}

func TestTasksCarryProfileLabels(t *testing.T) {
	var profile bytes.Buffer
	job := newJob(weir.Config{})
	hook(numbers(job, "in", 1), "looks", func(weir.Scope) hooked {
		return func(int) error { return pprof.Lookup("goroutine").WriteTo(&profile, 1) }
	})
	finish(t, start(t, job))
	for _, label := range []string{`"weir_job":"job"`, `"weir_subtask":"0"`, `"weir_task":"in → looks"`} {
		if !strings.Contains(profile.String(), label) {
			t.Errorf("no goroutine has %s", label)
		}
	}
}

func TestErrorsAndLogsCountSubtasksFromZero(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(weir.Config{Parallelism: 2, Restart: restart.FixedDelay{}, StuckAfter: time.Second, StopGrace: time.Second})
		hook(numbers(job, "in", 20).PartitionBy(func(n, _ int) int { return n % 2 }), "odd", func(weir.Scope) hooked {
			return func(n int) error {
				time.Sleep(time.Duration(1+n%2*9) * time.Second)
				return errPlanned
			}
		})
		testutil.ErrorContains(t, start(t, job).Wait(), "odd (subtask 0): planned failure", "odd (subtask 1) does not return")
		time.Sleep(time.Minute)
	})
}

func TestConstructorMustDeclareTheSameMetricsEachTime(t *testing.T) {
	job, calls := newJob(weir.Config{}), 0
	hook(numbers(job, "in", 1), "fickle", func(s weir.Scope) hooked {
		calls++
		if calls > 1 {
			weir.NewGauge(s, "Bad Name")
		}
		return nil
	})
	testutil.ErrorContains(t, job.Run(t.Context()), "other metrics than when the job was built")
}
