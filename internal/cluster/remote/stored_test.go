package remote

import (
	"errors"
	"testing"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/checkpoint/store"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/task/worker"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

func TestWorkerOutlastsADeploymentWhoseCheckpointHasBeenSwept(t *testing.T) {
	ctx, objects := t.Context(), storage.Memory()
	lead := func(owner string) *snapshot.Metadata {
		folder := store.New(objects, checkpoint.Config{}, owner)
		epoch, claimErr := folder.Claim(ctx, 0)
		older, listErr := folder.Checkpoints(ctx)
		first := &snapshot.Metadata{ID: checkpoint.ID{Epoch: epoch}, Lineage: "ours"}
		if err := errors.Join(claimErr, listErr, folder.Begin(ctx, first, older), folder.Sweep(ctx, first.ID)); err != nil {
			t.Fatal(err)
		}
		return first
	}
	swept, current := lead("deposed"), lead("successor")
	s := stored{spec: &launch.Spec{Config: worker.Config{Storage: objects}}}

	_, err := s.fetch(ctx, swept)
	if !restart.IsOutage(err) || errors.Is(err, errNotShared) || errors.Is(err, snapshot.ErrDamaged) {
		t.Errorf("a swept checkpoint gives %v, want an outage", err)
	}
	if _, err := s.fetch(ctx, current); err != nil {
		t.Errorf("the successor's checkpoint gives %v", err)
	}
	for _, elsewhere := range []*snapshot.Metadata{{ID: swept.ID, Lineage: "theirs"}, {ID: checkpoint.ID{Epoch: 3}, Lineage: "ours"}} {
		if _, err := s.fetch(ctx, elsewhere); !errors.Is(err, errNotShared) {
			t.Errorf("checkpoint %v of %s gives %v", elsewhere.ID, elsewhere.Lineage, err)
		}
	}
}
