package browser

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/weir/weir"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/memory"
	"github.com/weir/weir/table"
)

// behind is a source of three numbers, which says that it has seven more to read.
type behind struct{ next int }

func (behind) Splits(context.Context, []weir.Split[int]) (weir.Listing[int], error) {
	return weir.Listing[int]{Splits: []weir.Split[int]{{ID: "only", Endless: true}}}, nil
}

func (behind) Open(_ context.Context, at weir.Split[int], _ func()) (weir.Reader[int, int], error) {
	return &behind{at.Position}, nil
}

func (b *behind) Read(out *weir.Collector[int]) error {
	if b.next < 3 {
		b.next++
		out.Emit(b.next)
	}
	return nil
}

func (b *behind) Position() int { return b.next }
func (b *behind) Unread() int64 { return int64(10 - b.next) }
func (*behind) Close() error    { return nil }

// downloading is a backend whose stores say that they have so many bytes left to download.
type downloading struct {
	statebackend.Backend
	statebackend.Store
	left *atomic.Int64
}

func (d downloading) Open(o statebackend.Options) (_ statebackend.Store, err error) {
	d.Store, err = d.Backend.Open(o)
	return d, err
}

func (d downloading) Downloading() int64 { return d.left.Load() }

func TestLagRowsAndDownloadAreShown(t *testing.T) {
	t.Parallel()
	backend := downloading{Backend: memory.New(), left: new(atomic.Int64)}
	backend.left.Store(5 << 20)
	job := weir.NewJob("figures", weir.Config{Parallelism: 1, Backend: backend, CheckpointDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	table.From(weir.From(job, "numbers", behind{}), "parities", func(n int) table.Change[int, int] {
		return table.Change[int, int]{Key: n % 2, Row: n}
	})

	b := openJob(t, start(t, job))
	b.sees("#answers", "Its sources are 7 records behind", "5\u00a0MiB of state still to download")
	b.sees("#details", "Lag", "7 records unread")
	b.press("#graph [aria-selected=true]", kb.ArrowRight)
	b.sees("#details", "parities", "2 at the last checkpoint", "5\u00a0MiB still to download")
	b.sees("#timeline", "of which 0\u00a0B new")

	backend.left.Store(0)
	b.await(`!document.querySelector("main").textContent.includes("to download")`)
}
