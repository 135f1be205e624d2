package eventtime

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

const lag = 5 * time.Second

// now is a record that is dated by the wall clock.
func now() int { return int(time.Now().UnixMilli()) }

// perMinute counts the records of each minute. The tests' clock starts at a whole one.
func perMinute(s weir.Stream[int]) weir.Stream[string] {
	return weir.Map(gathered(oneKey(s).Tumbling(time.Minute)), func(r weir.Result[int, []int]) string {
		return fmt.Sprint(r.Window.Start.UTC().Format("15:04 "), len(r.Value))
	})
}

func perMinuteWithLag(s weir.Stream[int]) weir.Stream[string] {
	return perMinute(s.EventTime(at, 0).MaxLag(lag))
}

// startOn starts perMinuteWithLag on a source.
func startOn[P any](h *weirtest.Harness, source weir.Source[int, P]) *weirtest.Output[string] {
	out := weirtest.NewOutput[string]("output")
	h.Start(func(job *weir.Job) { out.Collect(perMinuteWithLag(weir.From(job, "input", source))) })
	return out
}

// expectFirstMinute checks that the first minute closes when its lag has passed, and no sooner.
func expectFirstMinute(t *testing.T, h *weirtest.Harness, out *weirtest.Output[string], want string) {
	t.Helper()
	h.Advance(time.Until(time.Now().Truncate(time.Hour).Add(time.Minute + lag - ms)))
	expectLines(t, out)
	h.Advance(2 * time.Second)
	expectLines(t, out, want)
	testutil.Equal(t, counts(h, "window").Late, 0)
}

func TestMaxLagClosesWindowsWhenTrafficStops(t *testing.T) {
	withOneAndTwoReaders(t, func(t *testing.T, h *weirtest.Harness) {
		busy, slow, out := twoSplits(h, perMinuteWithLag)
		busy.Send(now())
		h.Advance(30 * time.Second)
		restart(h)
		h.Advance(29 * time.Second)
		last := now()
		h.Advance(lag - ms)
		slow.Send(last)
		expectFirstMinute(t, h, out, "00:00 2")
	})
}

func TestMaxLagServesAnInbox(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		var inbox *weir.Inbox[int]
		out := weirtest.NewOutput[string]("output")
		h.Start(func(job *weir.Job) {
			inbox = weir.NewInbox[int](job, "input")
			out.Collect(perMinuteWithLag(inbox.Stream()))
		})
		_, err := inbox.Push(t.Context(), now())
		testutil.NoError(t, err)
		expectFirstMinute(t, h, out, "00:00 1")
	})
}

func TestMaxLagServesFollowedFiles(t *testing.T) {
	for name, afterwards := range map[string]func(path string) error{
		"kept":    func(string) error { return nil },
		"deleted": os.Remove,
		"rotated": func(path string) error { return os.Rename(path, path+".1") },
	} {
		t.Run(name, func(t *testing.T) {
			weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
				type line struct{ At int }
				dir := t.TempDir()
				path := filepath.Join(dir, "app.jsonl")
				testutil.NoError(t, os.WriteFile(path, fmt.Appendf(nil, "{\"At\":%d}\n", now()), 0o666))
				out := weirtest.NewOutput[string]("output")
				h.Start(func(job *weir.Job) {
					lines := weir.From(job, "input", file.JSONLines[line](dir).Follow())
					lines.EventTime(func(l line) time.Time { return at(l.At) }, 0).MaxLag(lag)
					out.Collect(perMinute(weir.Map(lines, func(l line) int { return l.At })))
				})
				h.Advance(10 * time.Second)
				testutil.NoError(t, afterwards(path))
				h.Advance(20 * time.Second)
				h.Checkpoint()
				expectFirstMinute(t, h, out, "00:00 1")
			})
		})
	}
}

// A server is a source that can go away. It shows only so many of its input's splits.
type server struct {
	weir.Source[int, int]
	away    atomic.Bool
	hidden  atomic.Int32
	listing weir.Listing[int]
	// delay is how long the next listing takes.
	delay atomic.Int64
}

func (s *server) Splits(ctx context.Context, known []weir.Split[int]) (weir.Listing[int], error) {
	time.Sleep(time.Duration(s.delay.Swap(0)))
	all, err := s.Source.Splits(ctx, known)
	listing := s.listing
	listing.Splits = all.Splits[:len(all.Splits)-int(s.hidden.Load())]
	return listing, err
}

func (s *server) Open(ctx context.Context, split weir.Split[int], wake func()) (weir.Reader[int, int], error) {
	reader, err := s.Source.Open(ctx, split, wake)
	if split.ID != strconv.Itoa(0) {
		return reader, err
	}
	return firstSplit{reader, s}, err
}

type firstSplit struct {
	weir.Reader[int, int]
	server *server
}

func (r firstSplit) Read(out *weir.Collector[int]) error {
	if r.server.away.Load() {
		out.Stalled()
		return nil
	}
	return r.Reader.Read(out)
}

func TestTimeStandsWhileAServerIsAwayAndItsProducersCatchUp(t *testing.T) {
	withOneAndTwoReaders(t, func(t *testing.T, h *weirtest.Harness) {
		in := weirtest.NewInput[int](h, "input")
		in.AddSplit()
		source := &server{Source: in.Source()}
		out := startOn(h, source)
		in.Send(now())
		h.Advance(10 * time.Second)
		source.away.Store(true)
		heldBack := now()
		h.Advance(10 * time.Minute)
		source.away.Store(false)
		h.Advance(lag - time.Second)
		in.Send(heldBack)
		expectLines(t, out)
		h.Advance(2 * time.Second)
		expectLines(t, out, "00:00 2")
	})
}

func TestStalledSplitIsNotIdle(t *testing.T) {
	withOneAndTwoReaders(t, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.NewInput[int](h, "input"), weirtest.NewOutput[string]("output")
		busy := in.AddSplit()
		source := &server{Source: in.Source()}
		h.Start(func(job *weir.Job) {
			out.Collect(listed(oneKey(weir.From(job, "input", source).EventTime(at, 0).IdleAfter(time.Second)).Tumbling(10 * ms)))
		})
		busy.Send(1)
		h.Advance(time.Minute) // The first split is idle by the time that its server goes.
		source.away.Store(true)
		h.Advance(time.Second)
		busy.Send(11)
		h.Advance(time.Minute)
		source.away.Store(false)
		h.Advance(900 * ms)
		in.Send(2)
		expectLines(t, out)
		h.Advance(2 * time.Second)
		expectLines(t, out, "0-10 [1 2]")
	})
}

func TestTimeWaitsForTheListingThatMayFindANewSplit(t *testing.T) {
	withOneAndTwoReaders(t, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.NewInput[int](h, "input"), weirtest.NewOutput[string]("output")
		added := in.AddSplit()
		source := &server{Source: in.Source(), listing: weir.Listing[int]{Again: time.Hour, Recheck: 100 * ms}}
		source.hidden.Store(1)
		h.Start(func(job *weir.Job) {
			out.Collect(listed(oneKey(weir.From(job, "input", source).EventTime(at, 0)).Tumbling(10 * ms)))
		})
		in.Send(1, 11)
		h.Advance(200 * ms)
		expectLines(t, out, "0-10 [1]")

		source.hidden.Store(0)
		added.Send(12, 22)
		in.Send(21)
		h.Advance(400 * ms)
		expectLines(t, out, "10-20 [11 12]")
	})
}

func TestTimeMovesOnAsSoonAsAListingHasSatOutAnOutage(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.NewInput[int](h, "input"), weirtest.NewOutput[string]("output")
		source := &server{Source: in.Source(), listing: weir.Listing[int]{Again: time.Hour, Recheck: 100 * ms}}
		h.Start(func(job *weir.Job) {
			out.Collect(listed(oneKey(weir.From(job, "input", source).EventTime(at, 0)).Tumbling(10 * ms)))
		})
		source.delay.Store(int64(5 * time.Second))
		in.Send(1, 11)
		h.Advance(6 * time.Second)
		expectLines(t, out, "0-10 [1]")
		in.Send(21)
		h.Advance(400 * ms)
		expectLines(t, out, "10-20 [11]")
	})
}

func TestSplitThatIsAheadDoesNotLetTimePassAListing(t *testing.T) {
	withOneAndTwoReaders(t, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.NewInput[int](h, "input"), weirtest.NewOutput[string]("output")
		ahead, added := in.AddSplit(), in.AddSplit()
		source := &server{Source: in.Source(), listing: weir.Listing[int]{Again: time.Hour, Recheck: 100 * ms}}
		source.hidden.Store(1)
		h.Start(func(job *weir.Job) {
			out.Collect(listed(oneKey(weir.From(job, "input", source).EventTime(at, 0)).Tumbling(10 * ms)))
		})
		ahead.Send(1000)
		in.Send(1, 11)
		h.Advance(time.Second)
		expectLines(t, out, "0-10 [1]")

		source.hidden.Store(0)
		added.Send(12, 22)
		in.Send(21)
		h.Advance(time.Second)
		expectLines(t, out, "10-20 [11 12]")
	})
}

func TestMaxLagWaitsForTheListingThatMayFindANewSplit(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in := weirtest.NewInput[int](h, "input")
		added := in.AddSplit()
		source := &server{Source: in.Source(), listing: weir.Listing[int]{Again: 2 * time.Minute}}
		source.hidden.Store(1)
		out := startOn(h, source)
		in.Send(now())
		h.Advance(time.Second)
		source.hidden.Store(0)
		added.Send(now())
		h.Advance(5 * time.Minute)
		expectLines(t, out, "00:00 2")
	})
}

func TestPinnedSplitsAreInACheckpointBeforeTheyAreRead(t *testing.T) {
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		in, out := weirtest.NewInput[int](h, "input"), weirtest.NewOutput[int]("output")
		in.Send(1)
		h.Start(func(job *weir.Job) {
			out.Collect(weir.From(job, "input", &server{Source: in.Source(), listing: weir.Listing[int]{Pin: true}}))
		})
		h.Advance(ms)
		testutil.Equal(t, out.Take(), []int{1})
		testutil.Equal(t, h.Status().Checkpoints.Completed, 1)
		testutil.Equal(t, out.Committed(), nil)
	})
}
