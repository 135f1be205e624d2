package scheduling

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/task/fault"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/weirtest"
)

// naturals is an endless source with so many splits, which each count up from zero.
type naturals int

func (n naturals) Splits(context.Context, []weir.Split[int]) (l weir.Listing[int], _ error) {
	for i := range int(n) {
		l.Splits = append(l.Splits, weir.Split[int]{ID: strconv.Itoa(i), Endless: true})
	}
	return l, nil
}

func (naturals) Open(_ context.Context, at weir.Split[int], _ func()) (weir.Reader[int, int], error) {
	return &counter{at.Position}, nil
}

type counter struct{ next int }

func (c *counter) Read(out *weir.Collector[int]) error {
	for more := true; more; c.next++ {
		more = out.Emit(c.next)
	}
	return nil
}

func (c *counter) Position() int { return c.next }
func (c *counter) Unread() int64 { return 7 }
func (*counter) Close() error    { return nil }

func taking(d time.Duration) func(weir.Scope) hooked {
	return func(weir.Scope) hooked { return func(int) error { time.Sleep(d); return nil } }
}

var rarely = checkpoint.Config{Interval: time.Hour}

// diagnose runs a job for a while, and returns its findings.
func diagnose(t *testing.T, cfg weir.Config, build func(*weir.Job)) []execution.Finding {
	return diagnoseWith(t, fault.None{}, cfg, build)
}

func diagnoseWith(t *testing.T, faults fault.Injector, cfg weir.Config, build func(*weir.Job)) (findings []execution.Finding) {
	synctest.Test(t, func(t *testing.T) {
		cfg.StopGrace = time.Millisecond
		job := newJob(cfg)
		build(job)
		h := startWith(t, job, faults)
		time.Sleep(5 * time.Second)
		findings = h.Diagnose()
	})
	return findings
}

// blame checks the only finding of a kind.
func blame(t *testing.T, findings []execution.Finding, want execution.Finding) {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(findings), func(f execution.Finding) bool { return f.Trouble != want.Trouble })
	if len(found) != 1 || !strings.Contains(found[0].Text, want.Text) {
		t.Fatalf("want one %s that says %q, got %+v", want.Trouble, want.Text, findings)
	}
	t.Log(found[0].Text)
	found[0].Text = want.Text
	testutil.Equal(t, found[0], want)
}

func TestHealthyJobHasNoFindings(t *testing.T) {
	testutil.Equal(t, diagnose(t, weir.Config{Parallelism: 2}, func(job *weir.Job) {
		in := weir.From(job, "in", naturals(2)).RateLimit(500).EventTime(func(int) time.Time { return time.Now() }, 0)
		light := hook(in, "light", taking(100*time.Microsecond))
		weir.Reduce(weir.KeyBy(light, itself).Tumbling(time.Second), "sum", func(a, b int) int { return a + b })
	}), nil)
}

func TestBottleneckIsTheSlowOperatorWithinItsChain(t *testing.T) {
	for name, slow := range map[string]func(stream) stream{
		"function": func(s stream) stream { return hook(s, "slow", taking(time.Millisecond)) },
		"async": func(s stream) stream {
			return weir.Async(s, "slow", weir.AsyncOptions{Concurrency: 10}, func(_ context.Context, n int) (int, error) {
				time.Sleep(10 * time.Millisecond)
				return n, nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			blame(t, diagnose(t, weir.Config{Checkpoints: rarely}, func(job *weir.Job) {
				before := hook(tally(tally(weir.From(job, "in", naturals(1)), "first"), "second"), "brisk", taking(50*time.Microsecond))
				tally(hook(slow(before), "after", taking(0)), "last")
			}), execution.Finding{Trouble: execution.Bottleneck, Operator: "slow", Text: `"first" waits for it`})
		})
	}
}

// hoard is a sink that buffers a hundred records, and takes a second to commit them.
type hoard struct{ held int }

func (*hoard) Recover(context.Context, weir.Start, []weir.Txn[int]) error { return nil }
func (*hoard) Commit(context.Context, []weir.Txn[int]) error              { time.Sleep(time.Second); return nil }
func (h *hoard) Open(context.Context, weir.Start, int) (weir.Writer[int, int], error) {
	return h, nil
}
func (h *hoard) Write(int) error { h.held++; return nil }
func (h *hoard) Full() bool      { return h.held >= 100 }
func (*hoard) Close() error      { return nil }
func (h *hoard) Prepare(weir.TxnID, bool) (held int, _ bool, _ error) {
	held, h.held = h.held, 0
	return held, true, nil
}

func TestSinkThatBuffersPausesTheSources(t *testing.T) {
	blame(t, diagnose(t, weir.Config{Checkpoints: rarely}, func(job *weir.Job) {
		weir.To(weir.From(job, "in", naturals(1)).RateLimit(10_000), "out", new(hoard))
	}), execution.Finding{Trouble: execution.Bottleneck, Operator: "out", Subtask: -1, Text: "sources are paused"})
}

func TestSkewNamesTheSubtaskOfTheHotKey(t *testing.T) {
	hot := make(chan int, 1)
	findings := diagnose(t, weir.Config{Parallelism: 4}, func(job *weir.Job) {
		keys := weir.Map(weir.From(job, "in", naturals(4)).RateLimit(1000), func(n int) int { return max(0, n%40-30) })
		hook(tally(keys, "count"), "notes", func(s weir.Scope) hooked {
			return func(n int) error {
				if subtask, _ := s.Subtask(); n == 0 && len(hot) == 0 {
					hot <- subtask
				}
				return nil
			}
		})
	})
	blame(t, findings, execution.Finding{Trouble: execution.Skew, Operator: "count", Subtask: <-hot, Text: "hot key"})
}

func TestSlowCheckpointNamesSubtaskAndChannel(t *testing.T) {
	blame(t, diagnoseWith(t, fault.LongQueues{}, weir.Config{Parallelism: 2}, func(job *weir.Job) {
		quiet := weir.From(job, "quiet", naturals(2)).RateLimit(1)
		flood := weir.From(job, "flood", naturals(1)).Parallelism(1).PartitionBy(func(int, int) int { return 1 })
		tally(hook(quiet.Union(flood), "slow", taking(2*time.Millisecond)), "after")
	}), execution.Finding{Trouble: execution.SlowCheckpoint, Operator: "slow", Subtask: 1, Sender: "flood", Text: "queued behind"})
}

// A sluggish storage takes a minute over some objects.
type sluggish struct {
	storage.Storage
	over string
}

func (s sluggish) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if strings.Contains(name, s.over) {
		select {
		case <-ctx.Done():
		case <-time.After(time.Minute):
		}
	}
	return s.Storage.Create(ctx, name, write)
}

func TestSlowCheckpointNamesTheUploadOrTheMetadata(t *testing.T) {
	build := func(job *weir.Job) {
		many := weir.From(job, "in", weirtest.Records(upTo(20_000)))
		weir.ProcessFunc(weir.KeyBy(many, itself), "big", func(_ *weir.Context[int, int], v weir.Value[string], n int) error {
			v.Set(fmt.Sprintf("%20d", n))
			return nil
		})
	}
	blame(t, diagnose(t, weir.Config{Parallelism: 2, Storage: sluggish{storage.Memory(), "1-1.entries"}}, build),
		execution.Finding{Trouble: execution.SlowCheckpoint, Operator: "big", Subtask: 1, Text: "uploading its state"})
	blame(t, diagnose(t, weir.Config{Storage: sluggish{storage.Memory(), "checkpoints/00000001-00000001"}}, build),
		execution.Finding{Trouble: execution.SlowCheckpoint, Subtask: -1, Text: "write its metadata"})
}

func TestHeldWatermarkNamesTheSplit(t *testing.T) {
	weirtest.Run(t, weir.Config{Parallelism: 2}, func(t *testing.T, h *weirtest.Harness) {
		first, apart := weirtest.NewInput[int](h, "in"), weirtest.NewInput[int](h, "apart")
		second := first.AddSplit()
		timeOf := func(n int) time.Time { return time.Unix(int64(n), 0) }
		h.Start(func(job *weir.Job) {
			apart.Stream(job) // it has no time, but leads to no window either
			weir.Reduce(weir.KeyBy(first.Stream(job).EventTime(timeOf, 0), itself).Tumbling(time.Minute), "sum", func(a, _ int) int { return a })
		})
		held := func(subtask int, why string) {
			t.Helper()
			h.Advance(5 * time.Second)
			testutil.Equal(t, h.Handle().Diagnose(), nil)
			h.Advance(6 * time.Second)
			blame(t, h.Handle().Diagnose(), execution.Finding{Trouble: execution.HeldWatermark, Operator: "in", Subtask: subtask, Split: strconv.Itoa(subtask), Text: why})
		}
		first.Send(100)
		held(1, "no watermark yet")
		second.Send(700)
		held(0, "10m0s behind")
		first.Send(699)
		h.Advance(time.Second)
		testutil.Equal(t, h.Handle().Diagnose(), nil)
	})
}

func TestEmptySplitThatHoldsTimeBackIsLoggedOnce(t *testing.T) {
	var log bytes.Buffer
	weirtest.Run(t, weir.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, func(_ *testing.T, h *weirtest.Harness) {
		in := weirtest.NewInput[int](h, "in")
		in.AddSplit()
		h.Start(func(job *weir.Job) {
			timed := in.Stream(job).EventTime(func(n int) time.Time { return time.Unix(int64(n), 0) }, 0)
			weir.Reduce(weir.KeyBy(timed, itself).Tumbling(time.Minute), "sum", func(a, _ int) int { return a })
		})
		in.Send(100)
		h.Advance(2 * time.Minute)
	})
	testutil.Equal(t, strings.Count(log.String(), "event time stands still"), 1)
	testutil.Equal(t, strings.Count(log.String(), "no watermark yet"), 1)
}

func TestSourceThatIsDelayedButMovesIsNoTrouble(t *testing.T) {
	weirtest.Run(t, weir.Config{Parallelism: 2}, func(t *testing.T, h *weirtest.Harness) {
		prompt, delayed := weirtest.NewInput[int](h, "prompt"), weirtest.NewInput[int](h, "delayed")
		timeOf := func(n int) time.Time { return time.Unix(int64(n), 0) }
		h.Start(func(job *weir.Job) {
			both := prompt.Stream(job).EventTime(timeOf, 0).Union(delayed.Stream(job).EventTime(timeOf, time.Minute))
			weir.Reduce(weir.KeyBy(both, itself).Tumbling(time.Minute), "sum", func(a, _ int) int { return a })
		})
		for second := range 30 {
			prompt.Send(1000 + second)
			delayed.Send(1000 + second)
			h.Advance(time.Second)
			testutil.Equal(t, h.Handle().Diagnose(), nil)
		}
	})
}

func TestQuietInputIsNamedWhileWindowsWaitForIt(t *testing.T) {
	for maxLag, advice := range map[time.Duration]string{0: "give the source a MaxLag", time.Hour: "Its MaxLag moves time"} {
		weirtest.Run(t, weir.Config{Parallelism: 2}, func(t *testing.T, h *weirtest.Harness) {
			in := weirtest.NewInput[int](h, "in")
			h.Start(func(job *weir.Job) {
				s := in.Stream(job).EventTime(func(int) time.Time { return time.Now() }, 0)
				if maxLag > 0 {
					s.MaxLag(maxLag)
				}
				positive := weir.Filter(s, func(n int) bool { return n > 0 })
				weir.Reduce(weir.KeyBy(positive, itself).Tumbling(time.Minute), "sum", func(a, _ int) int { return a })
			})
			in.Send(1)
			h.Advance(5 * time.Second)
			testutil.Equal(t, h.Handle().Diagnose(), nil)
			h.Advance(time.Minute)
			blame(t, h.Handle().Diagnose(), execution.Finding{Trouble: execution.QuietInput, Operator: "in", Subtask: -1, Text: advice})
			in.Send(0) // This closes the window, and opens none.
			h.Advance(time.Minute)
			testutil.Equal(t, h.Handle().Diagnose(), nil)
		})
	}
}

// spare checks that no finding is of a kind.
func spare(t *testing.T, findings []execution.Finding, trouble execution.Trouble) {
	t.Helper()
	testutil.Equal(t, slices.DeleteFunc(findings, func(f execution.Finding) bool { return f.Trouble != trouble }), nil)
}

func spread(s stream, name string) stream {
	return weir.ProcessFunc(weir.KeyBy(s, itself), name, func(c *weir.Context[int, int], _ weir.Value[int], n int) error {
		c.Emit(n)
		return nil
	})
}

// Blocked subtasks take their records in bursts, each at another time.
func TestBackPressureIsNoSkew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(weir.Config{Parallelism: 4, Checkpoints: rarely, StopGrace: time.Millisecond})
		mixed := weir.Map(spread(weir.From(job, "in", naturals(4)), "even"), func(n int) int { return -n })
		hook(spread(mixed, "last"), "slow", taking(5*time.Millisecond))
		h := start(t, job)
		for range 60 {
			time.Sleep(time.Second)
			spare(t, h.Diagnose(), execution.Skew)
		}
	})
}

func TestFirstRecordsAreNoSkew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(weir.Config{Parallelism: 4})
		in := weir.NewInbox[int](job, "in")
		spread(in.Stream(), "even")
		h := start(t, job)
		testutil.Must(in.Push(t.Context(), 1))
		time.Sleep(50 * time.Millisecond)
		testutil.Equal(t, h.Diagnose(), nil)
	})
}

func TestGlobalIsNoSkew(t *testing.T) {
	testutil.Equal(t, diagnose(t, weir.Config{Parallelism: 4}, func(job *weir.Job) {
		hook(weir.From(job, "in", naturals(4)).RateLimit(100).Global(), "one", taking(0))
	}), nil)
}

func TestSlowCheckpointSaysWhyTheBarrierWaits(t *testing.T) {
	t.Run("stuck", func(t *testing.T) {
		blame(t, diagnose(t, weir.Config{StuckAfter: time.Second}, func(job *weir.Job) {
			hook(tally(weir.From(job, "in", naturals(1)), "count"), "hangs", func(s weir.Scope) hooked {
				var ended <-chan struct{}
				s.OnOpen(func(ctx context.Context) error { ended = ctx.Done(); return nil })
				return func(int) error { <-ended; return nil }
			})
		}), execution.Finding{Trouble: execution.SlowCheckpoint, Operator: "hangs", Text: "which is stuck in a call."})
	})
	t.Run("blocked", func(t *testing.T) {
		blame(t, diagnoseWith(t, fault.LongQueues{}, weir.Config{}, func(job *weir.Job) {
			hook(tally(tally(weir.From(job, "in", naturals(1)), "first"), "second"), "slow", taking(20*time.Millisecond))
		}), execution.Finding{Trouble: execution.SlowCheckpoint, Operator: "first", Sender: "in", Text: "blocked by what comes after it 100% of the time. Unaligned"})
	})
	t.Run("one batch", func(t *testing.T) {
		blame(t, diagnose(t, weir.Config{}, func(job *weir.Job) {
			in := weir.NewInbox[int](job, "in")
			hook(tally(in.Stream(), "count"), "slow", taking(8*time.Second))
			go in.Push(t.Context(), 1) //nolint:errcheck // without the record there is no finding
		}), execution.Finding{Trouble: execution.SlowCheckpoint, Operator: "count", Sender: "in", Text: "queued behind one batch"})
	})
}

func TestLastCheckpointGetsNoAdviceToBeUnaligned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(weir.Config{Checkpoints: rarely, StopGrace: 6 * time.Second})
		hook(tally(weir.From(job, "in", naturals(1)), "count"), "slow", taking(20*time.Millisecond))
		h := startWith(t, job, fault.LongQueues{})
		time.Sleep(time.Second)
		go h.Stop() //nolint:errcheck // it runs out of grace
		time.Sleep(5 * time.Second)
		findings := h.Diagnose()
		blame(t, findings, execution.Finding{Trouble: execution.SlowCheckpoint, Operator: "count", Sender: "in", Text: "queued behind"})
		if text := fmt.Sprint(findings); strings.Contains(text, "Unaligned") {
			t.Error(text)
		}
	})
}

func TestSlowCheckpointOfAStagedJobBlamesNoTask(t *testing.T) {
	cfg := weir.Config{Shuffle: graph.Blocking, ScratchDir: t.TempDir(), Storage: sluggish{storage.Memory(), "checkpoints/00000001-00000001"}}
	blame(t, diagnose(t, cfg, func(job *weir.Job) { tally(numbers(job, "in", 10), "count") }),
		execution.Finding{Trouble: execution.SlowCheckpoint, Subtask: -1, Text: "write its metadata"})
}

func firstPerMinute(s stream) {
	weir.Reduce(weir.KeyBy(s, itself).Tumbling(time.Minute), "first", func(a, _ int) int { return a })
}

// Time stands still behind a blocking edge, whatever the splits do.
func TestNoSplitHoldsTheWatermarkAcrossABlockingEdge(t *testing.T) {
	testutil.Equal(t, diagnose(t, weir.Config{Shuffle: graph.Blocking, ScratchDir: t.TempDir()}, func(job *weir.Job) {
		firstPerMinute(numbers(job, "in", 1000).RateLimit(10).EventTime(func(n int) time.Time { return time.Unix(int64(n), 0) }, 0))
	}), nil)
}

// A checkpoint gives the splits that it finds the time of the clock, and those that come later have none.
func TestNoSplitHoldsIngestionTime(t *testing.T) {
	weirtest.Run(t, weir.Config{Time: weir.IngestionTime}, func(t *testing.T, h *weirtest.Harness) {
		in := weirtest.NewInput[int](h, "in")
		h.Start(func(job *weir.Job) { firstPerMinute(in.Stream(job)) })
		in.Send(1)
		h.Checkpoint()
		h.Crash()
		in.AddSplit()
		h.Restore()
		h.Advance(time.Minute)
		testutil.Equal(t, h.Handle().Diagnose(), nil)
	})
}

func TestNoSplitHoldsClockTimers(t *testing.T) {
	testutil.Equal(t, diagnose(t, weir.Config{}, func(job *weir.Job) {
		timed := weir.From(job, "timed", naturals(1)).RateLimit(10).EventTime(func(int) time.Time { return time.Now() }, 0)
		weir.Process(weir.KeyBy(timed.Union(weir.From(job, "plain", naturals(1)).RateLimit(10)), itself), "remind", func(s *weir.Setup[int, int]) forgetful {
			weir.NewClockTimer(s, "due", func(*weir.Context[int, int]) error { return nil })
			return forgetful{}
		})
	}), nil)
}

type forgetful struct{}

func (forgetful) Process(*weir.Context[int, int], int) error { return nil }

// No subtask is busy for long, but there is always one that the source waits for.
func TestBottleneckWhoseSubtasksTakeTurns(t *testing.T) {
	findings := diagnose(t, weir.Config{Parallelism: 4, Checkpoints: rarely}, func(job *weir.Job) {
		in := weir.From(job, "in", naturals(1)).Parallelism(1).PartitionBy(func(n, subtasks int) int { return n / 20_000 % subtasks })
		hook(in, "slow", func(weir.Scope) hooked {
			return func(n int) error {
				if n%1000 == 0 {
					time.Sleep(10 * time.Millisecond)
				}
				return nil
			}
		})
	})
	blame(t, findings, execution.Finding{Trouble: execution.Bottleneck, Operator: "slow", Subtask: -1, Text: "one after another"})
}

func TestSlowCommitNamesItsSink(t *testing.T) {
	blame(t, diagnose(t, weir.Config{}, func(job *weir.Job) {
		in := weir.From(job, "in", naturals(1)).RateLimit(10)
		collect(in, "quick")
		weir.To(in, "slow", weir.CommitFunc(func(context.Context, weir.TxnID, []int) error { time.Sleep(5 * time.Second); return nil }))
	}), execution.Finding{Trouble: execution.SlowCheckpoint, Operator: "slow", Subtask: -1, Text: `the commit of "slow"`})
}
