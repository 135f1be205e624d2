// Package checkpoint has the settings of a job's checkpoints, [Config], the [Coordinator] that
// leads them, and what became of them, [Stats]. The coordinator's comment explains the protocol.
package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Config says when checkpoints are taken and how many are kept. The zero value
// of each field stands for its default.
type Config struct {
	// Interval is the time from the start of one checkpoint to the start of the
	// next; they never overlap. Output is committed this often. The default is 1s.
	// A job that resumes works up to it; see [Coordinator.Hurry].
	Interval time.Duration
	// MinPause is the least time from the end of one to the start of the next.
	MinPause time.Duration
	// Timeout fails a checkpoint that takes longer. It also bounds each commit, the
	// recovery of sinks at a start, and each listing of a source's splits. The default is 10 minutes.
	Timeout time.Duration
	// TolerableFailures is how many checkpoints in a row may fail before the job
	// restarts. The default is 3; [NoFailures] tolerates none.
	TolerableFailures int
	// Retain is the number of checkpoints kept. The default is 3.
	Retain int
	// Alignment says what becomes of the records that are queued between tasks.
	Alignment Alignment
	// AlignmentTimeout is how long [Auto] stays aligned. The default is 100ms.
	AlignmentTimeout time.Duration
}

// NoFailures is the [Config.TolerableFailures] that tolerates none.
const NoFailures = -1

// Validate reports settings that are out of range.
func (c Config) Validate() error {
	var errs []error
	check := func(ok bool, name string, value fmt.Stringer) {
		if !ok {
			errs = append(errs, fmt.Errorf("the checkpoint %s is %v; it cannot be negative", name, value))
		}
	}
	check(c.Interval >= 0, "interval", c.Interval)
	check(c.MinPause >= 0, "pause", c.MinPause)
	check(c.Timeout >= 0, "timeout", c.Timeout)
	check(c.AlignmentTimeout >= 0, "alignment timeout", c.AlignmentTimeout)
	if c.Alignment > AtLeastOnce {
		errs = append(errs, fmt.Errorf("%v is no alignment", c.Alignment))
	} else if c.AlignmentTimeout > 0 && c.Alignment != Auto {
		errs = append(errs, fmt.Errorf("an alignment timeout needs the alignment auto, not %v", c.Alignment))
	}
	if c.TolerableFailures < NoFailures || c.Retain < 0 {
		errs = append(errs, errors.New("the numbers of checkpoints to retain and of failures to tolerate cannot be negative"))
	}
	return errors.Join(errs...)
}

// WithDefaults returns c with its zero fields filled in.
func (c Config) WithDefaults() Config {
	c.Interval = cmp.Or(c.Interval, time.Second)
	c.Timeout = cmp.Or(c.Timeout, 10*time.Minute)
	c.TolerableFailures = cmp.Or(c.TolerableFailures, 3)
	c.Retain = cmp.Or(c.Retain, 3)
	if c.Alignment == Auto {
		c.AlignmentTimeout = cmp.Or(c.AlignmentTimeout, 100*time.Millisecond)
	}
	return c
}
