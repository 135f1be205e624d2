package input

import (
	"os"
	"time"
)

const (
	// lingerTime is how long a rotated file must be quiet for its split to end. Until then
	// it holds event time back, which gives the listing time to find its successor.
	lingerTime = 2 * time.Second
	// longLingerTime is that time if the writer seems to have the file open still.
	longLingerTime = time.Minute
	// goneTime is how long a file must be missing to count as gone. An editor takes a
	// file's name away for a moment, and a survey can miss a file that is renamed under it.
	goneTime = 2 * surveyPause
	// keepOpenTime is how long a quiet file keeps a descriptor that others could use.
	keepOpenTime = 10 * time.Second
)

// A tail is the state of a reader that waits for its file to grow.
type tail struct {
	size     int64     // of the file, as far as it has been seen
	grewAt   time.Time // when that last changed
	lookedAt time.Time
	drained  bool // there was no record left at the last look
	keptOpen bool // it has one of the pool's places

	// These are set while the file is not under its name.
	missedAt time.Time
	survey   *survey // the last one that did not have it
	misses   int
}

func newTail(pool *Pool) *tail {
	pool.followers.Add(1)
	return &tail{grewAt: time.Now()}
}

func (t *tail) found() { t.missedAt, t.survey, t.misses = time.Time{}, nil, 0 }

// CaughtUp returns when a followed file was last seen under its name, with no record left. The
// reader of a file that is rotated or missing cannot tell, since the log may go on elsewhere.
func (r *Reader[T]) CaughtUp() (at time.Time, ok bool) {
	t := r.tail
	if t == nil || !t.drained || !t.missedAt.IsZero() || r.at.MovedTo != "" {
		return at, false
	}
	return t.lookedAt, true
}

// isIdle reports whether there is nothing to do, without opening the file.
func (r *Reader[T]) isIdle() bool {
	t := r.tail
	if _, ok := r.CaughtUp(); !ok {
		return false
	}
	// Among thousands of files, one is looked at less often the longer it has been quiet.
	sinceLook, quiet := time.Since(t.lookedAt), t.lookedAt.Sub(t.grewAt)
	if n := r.pool.followers.Load(); n > maxKeptOpen && sinceLook < min(time.Duration(n)*lookTime, quiet/2) {
		return true
	}
	t.lookedAt = t.lookedAt.Add(sinceLook)
	if r.guard != nil || r.checked == nil {
		return false
	}
	info, err := os.Stat(r.path())
	return err == nil && unchanged(r.checked, info) && info.Size() == t.size
}

// rest ends a turn. A file that stays open can be read to its end even if it is deleted,
// but there may be more files than descriptors.
func (r *Reader[T]) rest() {
	t := r.tail
	r.noteGrowth()
	wanted := r.guard != nil && (time.Since(t.grewAt) < keepOpenTime || r.pool.followers.Load() <= maxKeptOpen)
	switch {
	case wanted && !t.keptOpen:
		t.keptOpen = r.pool.keepOpen()
	case !wanted && t.keptOpen && (r.guard == nil || t.missedAt.IsZero()):
		t.keptOpen = false
		r.pool.release()
	}
	if !t.keptOpen {
		r.closeFile()
	}
}

func (r *Reader[T]) noteGrowth() {
	if size := r.Position().Stamp.To; size != r.tail.size {
		r.tail.size, r.tail.grewAt = size, time.Now()
	}
}

// atEnd is called when the open file has no further record. It reports whether reading
// can go on, because the bytes have moved or the wait for more is over.
func (r *Reader[T]) atEnd(out Collector[T]) (more bool, err error) {
	t, g := r.tail, r.guard
	r.noteGrowth()
	t.drained, t.lookedAt = true, time.Now()

	if info, err := os.Stat(r.path()); err != nil || !os.SameFile(info, g.info) {
		c, gone, err := r.searchPatiently()
		switch {
		case c != nil:
			return r.adopt(c, out)
		case gone && time.Since(t.grewAt) >= lingerTime: // it may be in another folder
			return false, r.giveUp(out)
		}
		return false, err
	}
	t.found()
	r.at.Vacated = false
	if r.at.MovedTo == "" || time.Since(t.grewAt) < r.linger() {
		return false, nil
	}

	// What is left is a last line without its line break, if anything.
	if err := g.recheck(); err != nil {
		r.closeFile()
		return false, ignoreMismatch(err)
	}
	r.at, r.scanner = r.Position(), nil
	r.stopFollowing()
	return r.seek()
}

func (r *Reader[T]) linger() time.Duration {
	p := r.Position()
	// A split that starts further on may be what the file gained after an earlier one had ended.
	if !p.caughtUp() || p.Stamp.From > 0 {
		return longLingerTime
	}
	return lingerTime
}

// searchPatiently is search for a reader that can wait for the next survey. So however
// many files go at once, they cost a few surveys.
func (r *Reader[T]) searchPatiently() (c *content, gone bool, err error) {
	t, p := r.tail, r.Position()
	if t.missedAt.IsZero() {
		t.missedAt, t.survey = time.Now(), r.pool.latest()
	}
	v, err := r.pool.after(t.survey, false, r.source.finder().newSurvey)
	if v == nil {
		return nil, false, err
	}
	t.survey = v
	if v.isAway(p) {
		t.missedAt, t.misses = time.Now(), 0
		return nil, false, nil
	}
	r.place = v.place
	c, err = v.find(p)
	if c != nil || err != nil {
		return c, false, err
	}
	t.misses++
	missing := time.Since(t.missedAt)
	if v.byName[v.home(p)] == nil && missing >= surveyPause {
		r.at.Vacated, p.Vacated = true, true
	}
	if t.misses < 2 || missing < goneTime {
		return nil, false, nil
	}
	err = v.checkSuccessor(p)
	return nil, err == nil, err
}

// stopFollowing makes the split end where the file does.
func (r *Reader[T]) stopFollowing() {
	if r.tail == nil {
		return
	}
	if r.tail.keptOpen {
		r.pool.release()
	}
	r.pool.followers.Add(-1)
	r.tail = nil
}
