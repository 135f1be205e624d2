package chaos

import (
	"context"
	"sync/atomic"

	"github.com/weir/weir"
)

// A feed is a source that counts its open readers.
type feed struct {
	weir.Source[record, int]
	sideBySide bool // its splits are dealt out at once
	readers    *atomic.Int64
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
	return feedReader{r, f.readers}, nil
}

type feedReader struct {
	weir.Reader[record, int]
	readers *atomic.Int64
}

func (r feedReader) Close() error {
	r.readers.Add(-1)
	return r.Reader.Close()
}
