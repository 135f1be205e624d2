package output

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/file/internal/format"
	"github.com/weir/weir/restart"
)

var restoreSeeds = flag.Int("seeds", 60, "how many seeds TestRandomRestores runs on each kind of folder")

// A point is a checkpoint, or the start of a lineage, from which a job can go on.
type point struct {
	start   Start
	pending []Txn
	// lines are all that the job has written up to here. No two writes have the same line.
	lines []string
}

type lineWriter interface {
	Write(line string) error
	Prepare(last bool) (Prepared, bool, error)
	Close() error
}

// An operator runs jobs on one folder, one at a time, and restores their checkpoints at random.
type operator struct {
	lake   *lake
	random *rand.Rand
	// heads has the newest point of each checkpoint folder, and retained every checkpoint.
	heads, retained []point
	// recovered is the lineage of the last start, if that has recovered.
	recovered string
	written   int
	// taken counts the lines that consumers have had. binding counts those that no rewind excuses: the job
	// must not write their input again.
	taken, binding map[string]int
	// rewinds has the lineages whose rewind has been carried out. isRewinding lasts from the start of one
	// until a run has finished.
	rewinds     map[string]bool
	isRewinding bool
	// hasStrangers says that a job has started from nothing once more, which may repeat anything.
	hasStrangers bool
	log          []string
}

// Whatever is restored, and wherever it dies, a start is either refused or goes on exactly.
func TestRandomRestores(t *testing.T) {
	t.Parallel()
	for name, newLake := range map[string]func(*testing.T) *lake{"disk": newDiskLake, "bucket": newBucketLake, "text": newTextLake} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			finished := 0
			for seed := range uint64(*restoreSeeds) {
				l := newLake(t)
				l.rolling.MaxBytes = 12
				o := &operator{
					lake: l, random: rand.New(rand.NewPCG(seed, 0)), heads: []point{{start: l.start}},
					taken: map[string]int{}, binding: map[string]int{}, rewinds: map[string]bool{},
				}
				for range 8 {
					hasFinished, err := o.runAndCheck(o.choose())
					if err != nil {
						t.Errorf("seed %d: %v\n%s", seed, err, strings.Join(o.log, "\n"))
						break
					}
					if hasFinished {
						finished++
					}
				}
			}
			if finished < *restoreSeeds {
				t.Errorf("only %d runs have finished", finished)
			}
		})
	}
}

func newTextLake(t *testing.T) *lake {
	l := newDiskLake(t)
	l.isFlat = true
	return l
}

func (o *operator) logf(format string, args ...any) {
	o.log = append(o.log, fmt.Sprintf(format, args...))
}

func (o *operator) oneIn(n int) bool { return o.random.IntN(n) == 0 }

// choose returns the checkpoint folder to run next, perhaps after a restore into it.
func (o *operator) choose() *point {
	head := &o.heads[o.random.IntN(len(o.heads))]
	if len(o.retained) == 0 || o.oneIn(3) {
		return head
	}
	p := o.retained[o.random.IntN(len(o.retained))]
	p.start.Ancestors = p.start.lineages()
	p.start.Rewound = o.oneIn(4)
	if o.oneIn(12) {
		p = point{start: o.lake.start}
		o.hasStrangers = true
	}
	p.start.Lineage = fmt.Sprint("y", len(o.log))
	if !p.start.Rewound || o.oneIn(2) {
		o.heads = append(o.heads, p)
		return &o.heads[len(o.heads)-1]
	}
	// A rewind within a checkpoint folder gives up the lineage that was there.
	for _, lineage := range head.start.lineages() {
		if !p.start.inherits(lineage) {
			p.start.Ancestors = append(p.start.Ancestors, lineage)
		}
	}
	p.start.Epoch = max(p.start.Epoch, head.start.Epoch)
	*head = p
	return head
}

// runAndCheck returns an error if a job is refused a plain restart, or ends with the wrong output.
func (o *operator) runAndCheck(head *point) (hasFinished bool, _ error) {
	isRestart := o.recovered == head.start.Lineage
	inherited := len(head.lines)
	err := o.run(head)
	o.logf("the run ends with %v", err)
	if head.start.Rewound && !o.rewinds[head.start.Lineage] && !restart.IsPermanent(err) {
		o.isRewinding = true
		o.rewinds[head.start.Lineage] = o.recovered != ""
	}
	if err == nil || o.oneIn(2) {
		lines := slices.Concat(o.lake.consume()...)
		o.logf("a consumer takes %v", lines)
		for _, line := range lines {
			o.taken[line]++
			o.binding[line]++
		}
	}
	switch {
	case errors.Is(err, errDeath), restart.IsPermanent(err) && !isRestart:
		return false, nil
	case err != nil && strings.Contains(err.Error(), "if a consumer has taken the file"):
		return false, nil
	case err != nil:
		return false, err
	}

	if o.isRewinding {
		// A rewind may repeat all that was published after its checkpoint, even if it was written before.
		maps.DeleteFunc(o.binding, func(line string, _ int) bool { return !slices.Contains(head.lines[inherited:], line) })
		o.isRewinding = false
	}
	return true, o.checkOutput(head.lines)
}

func (o *operator) checkOutput(lines []string) error {
	for _, line := range lines {
		if o.taken[line] == 0 {
			return fmt.Errorf("the output lacks %s", line)
		}
	}
	if o.hasStrangers {
		return nil
	}
	for line, n := range o.binding {
		// A line that the job does not have stands for input that it has written again.
		if n > 1 || !slices.Contains(lines, line) {
			return fmt.Errorf("the output has %s %d times, and the job has %v", line, n, lines)
		}
	}
	return nil
}

// run goes on from head for a few checkpoints, unless it dies or is refused. The last one completes all files.
func (o *operator) run(head *point) error {
	f := o.lake.folder
	if !o.oneIn(3) {
		f = dyingAt(f, 1+o.random.Int64N(40))
	}
	head.start.Epoch++
	o.logf("start %+v with %v", head.start, head.lines)
	o.recovered = ""
	if err := f.Recover(head.start, nil, head.pending); err != nil {
		return err
	}
	o.recovered = head.start.Lineage

	writers := make([]lineWriter, 1+o.random.IntN(2))
	for subtask := range writers {
		if o.lake.isFlat {
			writers[subtask] = NewWriter(f, head.start, subtask, o.lake.rolling, format.LinesEncoding())
		} else {
			writers[subtask] = NewSpooler(f, head.start, subtask, o.lake.rolling, o.lake.limits, format.LinesEncoding(), byHour)
		}
		defer func() { _ = writers[subtask].Close() }() // That of a dead process may fail.
	}
	last := 1 + o.random.Uint64N(4)
	for seq := uint64(1); seq <= last; seq++ {
		if err := o.checkpoint(head, writers, seq, seq == last); err != nil {
			return err
		}
		if err := f.Commit(head.pending); err != nil {
			return err
		}
	}
	return nil
}

// checkpoint writes a few lines, and moves head on to a checkpoint that has them.
func (o *operator) checkpoint(head *point, writers []lineWriter, seq uint64, isLast bool) error {
	next := point{start: head.start, lines: slices.Clone(head.lines)}
	next.start.Resumed = checkpoint.ID{Epoch: head.start.Epoch, Seq: seq}
	for subtask, w := range writers {
		for range o.random.IntN(4) {
			o.written++
			line := fmt.Sprintf("%d.%03d", 1+o.random.IntN(2), o.written)
			next.lines = append(next.lines, line)
			if err := w.Write(line); err != nil {
				return err
			}
		}
		prepared, ok, err := w.Prepare(isLast)
		if s, isSpooler := w.(*Spooler[string]); isSpooler && err == nil {
			// The steps of a seed keep their order only if the conversions end here.
			err = s.collect(len(s.closed))
		}
		if err != nil {
			return err
		}
		if ok {
			next.pending = append(next.pending, Txn{head.start.Lineage, next.start.Resumed, subtask, prepared})
		}
	}
	o.logf("checkpoint %v with %v", next.start.Resumed, next.lines[len(head.lines):])
	for _, p := range latestParts(next.pending) {
		o.logf("  %s, open: %t", p.Name, p.Open)
	}
	*head = next
	o.retained = append(o.retained, next)
	return nil
}
