package input

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxKeptOpen is how many followed files of a source stay open between turns.
	maxKeptOpen = 64
	// lookTime is the time that a source allows for each look at a file that is unlikely to
	// have changed. A look takes a few microseconds, so idle files get about 1% of a core.
	lookTime = 500 * time.Microsecond
	// surveyPause is the least time between two surveys for followed files.
	surveyPause = 200 * time.Millisecond
)

// A Pool has what the readers of a source share in one process, so that their cost does
// not grow faster than their number. The zero value is ready for use.
type Pool struct {
	followers atomic.Int64
	keptOpen  atomic.Int64

	mu         sync.Mutex
	survey     *survey // the latest
	surveyedAt time.Time
}

// latest returns the last survey that was made, or nil.
func (p *Pool) latest() *survey {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.survey
}

// after returns a survey that is newer than old. Unless urgent, it returns nil if it
// is too early for another one.
func (p *Pool) after(old *survey, urgent bool, look func() (*survey, error)) (*survey, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.survey != nil && !urgent {
		pause := max(surveyPause, time.Duration(len(p.survey.files))*lookTime/10)
		switch recent := time.Since(p.surveyedAt) < pause; {
		case recent && p.survey == old:
			return nil, nil
		case recent:
			return p.survey, nil
		}
	}
	v, err := look()
	if err == nil {
		p.survey, p.surveyedAt = v, time.Now()
	}
	return v, err
}

// keepOpen takes one of the places for a file that stays open, if there is one. The
// caller gives it back with release.
func (p *Pool) keepOpen() bool {
	if p.keptOpen.Add(1) > maxKeptOpen {
		p.release()
		return false
	}
	return true
}

func (p *Pool) release() { p.keptOpen.Add(-1) }
