package output

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/testing/testutil"
)

// An earlier is a checkpoint that the job has gone on from.
type earlier struct {
	id      checkpoint.ID
	pending []Txn
}

// restore recovers the checkpoint in a lineage of its own.
func (e earlier) restore(f Folder, rewound bool) error {
	start := Start{Job: "job", Sink: "sink", Lineage: "y", Ancestors: []string{"x"}, Epoch: 1, Resumed: e.id, Rewound: rewound}
	return f.Recover(start, nil, e.pending)
}

// goOn commits the line 1a, and then takes a checkpoint with 1b, whose commit dies at a step.
// It reports whether the commit had that many steps.
func (l *lake) goOn(isLast bool, step int64) (_ earlier, reached bool) {
	must(l.t, l.restart(1))
	l.commit("1a")
	e := earlier{l.start.Resumed, l.pending}
	must(l.t, l.checkpoint(isLast, "1b"))
	reached = dyingAt(l.folder, step).Commit(l.pending) != nil
	l.closeWriters()
	return e, reached
}

func (l *lake) restoreNewest() error {
	l.start = Start{Job: "job", Sink: "sink", Lineage: "z", Ancestors: []string{"x"}, Resumed: l.start.Resumed}
	return l.restart(1)
}

// startFrom starts a lineage, whose ancestors follow it, from a checkpoint without transactions.
func (l *lake) startFrom(id checkpoint.ID, rewound bool, lineages ...string) error {
	l.start = Start{Job: "job", Sink: "sink", Lineage: lineages[0], Ancestors: lineages[1:], Epoch: id.Epoch, Resumed: id, Rewound: rewound}
	l.pending = nil
	return l.restart(1)
}

// finish publishes a line with a last checkpoint, and returns its ID.
func (l *lake) finish(line string) checkpoint.ID {
	must(l.t, l.checkpoint(true, line))
	must(l.t, l.folder.Commit(l.pending))
	return l.start.Resumed
}

// The commit of the later checkpoint dies at each step, and so does a rewind to an earlier one.
func TestRewindThatIsGivenUpLosesNothing(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		for name, c := range map[string]struct {
			isLast, toStart bool
			refusal         string
		}{
			"the file stays open":  {refusal: "would lose records; restore 1-1 again"},
			"the file is complete": {isLast: true, refusal: "would lose records; restore 1-1 again"},
			"to before the file":   {isLast: true, toStart: true, refusal: "would lose records; repeat that restore"},
		} {
			for commitStep, commitReached := int64(1), true; commitReached; commitStep++ {
				for step, reached := int64(1), true; reached; step++ {
					l := newLake(t)
					var e earlier
					e, commitReached = l.goOn(c.isLast, commitStep)
					if c.toStart {
						e = earlier{}
					}
					reached = errors.Is(e.restore(dyingAt(l.folder, step), true), errDeath)

					err := l.restoreNewest()
					if err == nil {
						testutil.Equal(t, l.consume(), [][]string{{"1a", "1b"}})
						continue
					}
					if !strings.Contains(err.Error(), c.refusal) {
						t.Fatalf("%s, after steps %d and %d: %v", name, commitStep, step, err)
					}
					must(t, e.restore(l.folder, true))
					if got := l.consume(); !c.toStart && (len(got) != 1 || got[0][0] != "1a") {
						t.Fatalf("%s, after steps %d and %d: the output is %q", name, commitStep, step, got)
					}
				}
			}
		}
	})
}

// Without a rewind the job will write 1b again, so the file that a commit was about to publish must not appear.
func TestRestoreOfAnEarlierCheckpointRepeatsNothing(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		for step, reached := int64(1), true; reached; step++ {
			l := newLake(t)
			var e earlier
			e, reached = l.goOn(true, step)
			if err := e.restore(l.folder, false); err != nil {
				testutil.ErrorContains(t, err, "would repeat it")
				continue
			}
			testutil.Equal(t, l.consume(), [][]string{{"1a"}})
		}
	})
}

func TestRefusedRestoreLeavesLaterCheckpointsUsable(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		l := newLake(t)
		e, _ := l.goOn(true, 1)
		segments := l.names(func(name string) bool { return strings.HasSuffix(name, segmentSuffix) })
		l.remove(slices.Min(segments))
		testutil.ErrorContains(t, e.restore(l.folder, false), "is gone")
		must(t, l.restoreNewest())
		testutil.Equal(t, l.consume(), [][]string{{"1a", "1b"}})
	})
}

// The file of hour 1 is open at two checkpoints, and the second publishes another file.
func TestRewindThatDropsASpoolRefusesLaterCheckpoints(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		// The second rewind is to a savepoint of another lineage, whose IDs are higher. The third start
		// is of an heir that has taken checkpoints of its own while it wrote to another folder.
		for _, rewind := range []Start{
			{Job: "job", Sink: "sink", Lineage: "y", Ancestors: []string{"x"}, Epoch: 1, Rewound: true},
			{Job: "job", Sink: "sink", Lineage: "y", Ancestors: []string{"w", "x"}, Epoch: 1, Resumed: checkpoint.ID{Epoch: 5, Seq: 9}, Rewound: true},
			{Job: "job", Sink: "sink", Lineage: "z", Ancestors: []string{"x"}, Epoch: 3, Resumed: checkpoint.ID{Epoch: 2, Seq: 1}},
		} {
			l := newLake(t)
			l.rolling.MaxBytes = 6
			must(t, l.restart(1))
			l.commit("1a")
			open := earlier{l.start.Resumed, l.pending}
			l.settle("2a", "2b")
			l.closeWriters()
			testutil.Equal(t, l.consume(), [][]string{{"2a", "2b"}})

			must(t, l.folder.Recover(rewind, nil, nil))
			testutil.ErrorContains(t, open.restore(l.folder, true), "would lose records")
		}
	})
}

func TestOutputThatAnotherHeirHasPublishedIsNotRepeated(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		l := newLake(t)
		e, _ := l.goOn(true, 1)
		must(t, l.restoreNewest())
		testutil.ErrorContains(t, e.restore(l.folder, false), "would repeat it")
	})
}

func TestSavepointThatIsRestoredTwiceNeedsARewind(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		l := newLake(t)
		l.goOn(true, 100)
		savepoint := earlier{id: l.start.Resumed}
		must(t, l.startFrom(savepoint.id, false, "z", "x"))
		l.finish("2a")
		testutil.ErrorContains(t, savepoint.restore(l.folder, false), "move its output away")
		testutil.Equal(t, l.consume(), [][]string{{"1a", "1b"}, {"2a"}})

		// A run from nothing that writes nothing changes none of that.
		must(t, l.startFrom(checkpoint.ID{}, false, "fresh"))
		testutil.ErrorContains(t, savepoint.restore(l.folder, false), "would repeat it")
		must(t, savepoint.restore(l.folder, true))
	})
}

// The job goes back to its old checkpoint folder, and then crashes.
func TestLineageGoesOnAfterAnHeirHasEndedItsFiles(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		l := newLake(t)
		must(t, l.restart(1))
		l.commit("1a")
		must(t, earlier{l.start.Resumed, l.pending}.restore(l.folder, false))
		must(t, l.restart(1))
		l.commit("1b")
		must(t, l.restart(1))
		testutil.Equal(t, l.consume(), [][]string{{"1a"}, {"1b"}})
	})
}

func TestLedgerForgetsRunsThatHaveLeftNothing(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		l := newLake(t)
		for _, lineage := range []string{"a", "unfinished", "b", "c", "d"} {
			l.start = Start{Job: "job", Sink: "sink", Lineage: lineage}
			l.pending = nil
			must(t, l.restart(1))
			must(t, l.checkpoint(lineage != "unfinished", "1a"))
			must(t, l.folder.Commit(l.pending))
			l.consume()
		}
		stored := testutil.Must(l.folder.loadLedger())
		testutil.Equal(t, slices.Sorted(maps.Keys(stored.Progress)), []string{"c", "d", "unfinished"})
		testutil.Equal(t, slices.Sorted(maps.Keys(stored.Kin)), []string{"c", "d", "unfinished"})
	})
}

// The heir's checkpoint has a higher ID than the one that its parent publishes later.
func TestHeirWithoutOutputDoesNotRepeatItsParents(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		l := newLake(t)
		heir := Start{Job: "job", Sink: "sink", Lineage: "y", Ancestors: []string{"x"}, Epoch: 5}
		must(t, l.folder.Recover(heir, nil, nil))
		l.goOn(true, 100)
		l.consume()

		heir.Resumed = checkpoint.ID{Epoch: heir.Epoch, Seq: 1}
		heir.Epoch++
		testutil.ErrorContains(t, l.folder.Recover(heir, nil, nil), "would repeat it")
	})
}

func TestOldRewindIsNoConsentToRepeatAnHeir(t *testing.T) {
	onEachMedium(t, func(t *testing.T, newLake func(*testing.T) *lake) {
		l := newLake(t)
		must(t, l.restart(1))
		must(t, l.startFrom(l.finish("1a"), true, "y", "x"))
		savepoint := l.finish("1b")
		must(t, l.startFrom(savepoint, false, "z", "y", "x"))
		l.finish("1c")
		l.consume()

		for _, rewound := range []bool{false, true} {
			testutil.ErrorContains(t, l.startFrom(savepoint, rewound, "y", "x"), "--rewind into a new checkpoint folder")
		}
		must(t, l.startFrom(savepoint, true, "w", "y", "x"))
	})
}

// Each ledger has output of y, which was restored from the checkpoint 1-5 of x.
func TestLedgerOfVersion1RefusesARepeat(t *testing.T) {
	ofX := progress{marks: marks{Committed: checkpoint.ID{Epoch: 1, Seq: 5}}}
	ofY := progress{marks: marks{Committed: checkpoint.ID{Epoch: 2, Seq: 3}}}
	beforeRewind := progress{marks: marks{Committed: checkpoint.ID{Epoch: 3, Seq: 9}}}
	for name, c := range map[string]struct {
		lineages []string
		progress map[string]progress
	}{
		"y has the folder":          {[]string{"y", "x"}, map[string]progress{"x": ofX, "y": ofY}},
		"an idle heir has it":       {[]string{"z", "y", "x"}, map[string]progress{"x": ofX, "y": ofY, "z": {}}},
		"x wrote to another folder": {[]string{"y", "x"}, map[string]progress{"y": ofY}},
		"both of these":             {[]string{"z", "y", "x"}, map[string]progress{"y": ofY, "z": {}}},
		"y is a rewind":             {[]string{"y", "x"}, map[string]progress{"x": beforeRewind, "y": ofY}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newDiskLake(t)
			old := ledger{Version: 1, Job: "job", Sink: "sink", Lineage: c.lineages[0], Epoch: 2, Progress: c.progress}
			must(t, l.folder.medium().exclusively(func() error { return l.folder.storeLedger(&old) }))
			must(t, l.startFrom(ofY.Committed, false, c.lineages...))
			testutil.ErrorContains(t, l.startFrom(newer(ofX.Committed, c.progress["x"].Committed), false, "w", "x"), "would repeat it")
		})
	}
}
