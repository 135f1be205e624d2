package chaos

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
)

// A feed is a source that counts its open readers.
type feed struct {
	weir.Source[record, int]
	sideBySide bool // its splits are dealt out at once
	readers    *atomic.Int64
	// lull is how long it is quiet in each lullPeriod, so that checkpoints follow each
	// other without a change between them.
	lull time.Duration
}

func (f feed) Splits(ctx context.Context, known []weir.Split[int]) (weir.Listing[int], error) {
	l, err := f.Source.Splits(ctx, known)
	for i := range l.Splits {
		l.Splits[i].Endless = f.sideBySide
	}
	return l, err
}

func (f feed) Open(ctx context.Context, split weir.Split[int], wake func()) (weir.Reader[record, int], error) {
	r, err := f.Source.Open(ctx, split, wake)
	if err != nil {
		return nil, err
	}
	f.readers.Add(1)
	return feedReader{r, f}, nil
}

type feedReader struct {
	weir.Reader[record, int]
	feed feed
}

const lullPeriod = 45 * time.Millisecond

func (r feedReader) Read(out *weir.Collector[record]) error {
	if time.Duration(time.Now().UnixNano())%lullPeriod >= lullPeriod-r.feed.lull {
		return nil
	}
	return r.Reader.Read(out)
}

func (r feedReader) Close() error {
	r.feed.readers.Add(-1)
	return r.Reader.Close()
}
