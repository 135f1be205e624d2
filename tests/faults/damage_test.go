package faults

import (
	"slices"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// history leaves checkpoints at positions 100, 200 and 300, and returns the
// output that each has committed.
func (r *rig) history() (ids []checkpoint.ID, outputs [][]row) {
	h := r.startAt(0)
	for i := range 3 {
		r.advance(100 * (i + 1))
		ids, outputs = append(ids, r.checkpoint(h)), append(outputs, r.output())
	}
	r.crash(h)
	return ids, outputs
}

func (r *rig) pathOf(id checkpoint.ID) string {
	return r.cfg.Storage.Location(snapshot.MetadataPath(id))
}

func (r *rig) rewindTo(id checkpoint.ID) {
	r.cfg.Restore = weir.Restore{Path: r.pathOf(id), Rewind: true}
}

func TestDamagedCheckpointStopsTheJobUntilItIsRewound(t *testing.T) {
	metadata := func(_ *rig, id checkpoint.ID) string { return snapshot.MetadataPath(id) }
	data := func(r *rig, id checkpoint.ID) string { return r.filesOf(id)[0] }
	for name, c := range map[string]struct {
		file   func(*rig, checkpoint.ID) string
		damage func(*rig, string)
	}{
		"corrupt metadata": {metadata, (*rig).corrupt},
		"missing metadata": {metadata, (*rig).remove},
		"corrupt data":     {data, (*rig).corrupt},
		"missing data":     {data, (*rig).remove},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				ids, outputs := r.history()
				file := c.file(r, ids[2])
				c.damage(r, file)
				for range 4 { // more starts than checkpoints are retained
					status, err := r.run()
					r.wantError(err, snapshot.ErrDamaged, file, r.pathOf(ids[1])+" --rewind")
					equal(r, "restarts", status.Restarts, 0)
					r.wantRows(outputs[2])
				}

				r.rewindTo(ids[1])
				status, err := r.run()
				r.must(err)
				equal(r, "resumed", status.Resumed, ids[1])
				repeated := slices.DeleteFunc(outputs[2], func(x row) bool { return slices.Contains(outputs[1], x) })
				r.wantRows(slices.Concat(model(slices.Concat(r.in.splits...)), repeated))
			})
		})
	}
}

func TestAdviceToRewindNeverLeadsBackToDamage(t *testing.T) {
	simulate(t, func(r *rig) {
		ids, _ := r.history()
		r.corrupt(r.filesOf(ids[2])[0])
		r.corrupt(r.filesOf(ids[1])[0])
		r.rewindTo(ids[1])
		_, err := r.run()
		r.wantError(err, snapshot.ErrDamaged, r.pathOf(ids[0])+" --rewind")

		// Once it has been tried, the newest has a copy with a higher id.
		r.cfg.Restore = weir.Restore{}
		_, err = r.run()
		r.wantError(err, snapshot.ErrDamaged)
		_, err = r.run()
		r.wantError(err, snapshot.ErrDamaged, r.pathOf(ids[1])+" --rewind")
	})
}

func TestRewindHappensOnceAndBeginsALineage(t *testing.T) {
	simulate(t, func(r *rig) {
		ids, _ := r.history()
		r.rewindTo(ids[0])
		h := r.startAt(150)
		equal(r, "resumed", h.Status().Resumed, ids[0])
		later := r.checkpoint(h)
		r.crash(h)
		status, err := r.run()
		r.must(err)
		equal(r, "resumed", status.Resumed, later)

		starts := r.results.starts
		if starts[1].Lineage == starts[0].Lineage || starts[2].Lineage != starts[1].Lineage ||
			!slices.Equal(starts[2].Ancestors, []string{starts[0].Lineage}) {
			r.Errorf("the starts were %+v", starts)
		}
	})
}

func TestRewindTellsSinksOfAllAbandonedLineages(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cfg.Checkpoints.Retain = 10
		h := r.startAt(0)
		ids := []checkpoint.ID{r.checkpoint(h), r.checkpoint(h), r.checkpoint(h), r.checkpoint(h)}
		r.crash(h)
		for _, id := range slices.Backward(ids[:3]) {
			r.rewindTo(id)
			r.crash(r.startAt(0))
		}
		starts := r.results.starts
		if want := []string{starts[0].Lineage, starts[2].Lineage, starts[1].Lineage}; !slices.Equal(starts[3].Ancestors, want) {
			r.Errorf("the ancestors are %v, want %v", starts[3].Ancestors, want)
		}
	})
}

func TestRewindToAnUnknownCheckpointIsRefused(t *testing.T) {
	simulate(t, func(r *rig) {
		ids, _ := r.history()
		r.rewindTo(checkpoint.ID{Epoch: 1, Seq: 99})
		_, err := r.run()
		r.wantError(err, nil, r.cfg.Restore.Path, "missing")
		r.cfg.Restore = weir.Restore{}
		equal(r, "resumed", r.finish().Resumed, ids[2])
	})
}

func TestPassingReadErrorIsRetriedWithoutFallingBack(t *testing.T) {
	simulate(t, func(r *rig) {
		ids, _ := r.history()
		r.on("open checkpoints", nth(1, fail))
		r.on("open data", nth(1, fail))
		status := r.finish()
		equal(r, "resumed", status.Resumed, ids[2])
		equal(r, "restarts", status.Restarts, 2)
	})
}

func TestStateWithoutMetadataIsNoFreshStart(t *testing.T) {
	simulate(t, func(r *rig) {
		_, outputs := r.history()
		for _, name := range r.list(snapshot.MetadataFolder) {
			r.remove(name)
		}
		_, err := r.run()
		r.wantError(err, snapshot.ErrDamaged, snapshot.MetadataFolder)
		r.wantRows(outputs[2])
	})
}
