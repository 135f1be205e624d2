package chaos

import (
	"context"
	"io"
	"time"

	"github.com/weir/weir"
)

// besideSilence joins a stream with a source that has no records. After every restore that
// holds time back until it is idle again, so keys have only their stored watermarks.
func (t *topology) besideSilence(from *node) *node {
	from.read = true
	idleAfter := ms(pick(t, 3, 7, 15))
	return t.add("silence", "idle after "+idleAfter.String()+", beside "+from.name, from.want, true, func(w *wiring, name string) stream {
		silent := weir.From(w.job, name, silence{}).EventTime(timeOf, 0).IdleAfter(idleAfter).Parallelism(1)
		return w.streams[from].Union(silent)
	})
}

// silenceEnds is on the clock of a bubble, which starts with the year 2000.
var silenceEnds = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(ms(120))

// silence is a source of one split, which ends at silenceEnds without a record.
type silence struct{}

func (silence) Splits(context.Context, []weir.Split[int]) (weir.Listing[int], error) {
	return weir.Listing[int]{Splits: []weir.Split[int]{{ID: "silent"}}}, nil
}

func (silence) Open(_ context.Context, _ weir.Split[int], wake func()) (weir.Reader[record, int], error) {
	return silentReader{time.AfterFunc(time.Until(silenceEnds), wake)}, nil
}

type silentReader struct{ alarm *time.Timer }

func (silentReader) Read(*weir.Collector[record]) error {
	if time.Now().Before(silenceEnds) {
		return nil
	}
	return io.EOF
}

func (silentReader) Position() int { return 0 }

func (r silentReader) Close() error {
	r.alarm.Stop()
	return nil
}
