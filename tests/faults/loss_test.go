package faults

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/checkpoint/snapshot"
)

// A backup is the objects of a checkpoint folder, by name.
type backup map[string][]byte

var folders = []string{snapshot.EpochFolder, snapshot.MetadataFolder, snapshot.DataFolder}

func (r *rig) backUp() backup {
	b := backup{}
	for _, folder := range folders {
		for _, name := range r.list(folder) {
			b[name] = r.content(name)
		}
	}
	return b
}

func (r *rig) empty(folders ...string) {
	for _, folder := range folders {
		for _, name := range r.list(folder) {
			r.remove(name)
		}
	}
}

func (r *rig) replaceWith(b backup) {
	r.empty(folders...)
	for name, content := range b {
		r.must(r.objects.Create(r.Context(), name, func(w io.Writer) error {
			_, err := w.Write(content)
			return err
		}))
	}
}

// A loss happens to a job that has taken two checkpoints. older is its folder as it was after the first.
var losses = map[string]func(r *rig, older backup){
	"emptied":                   func(r *rig, _ backup) { r.empty(folders...) },
	"replaced by an older copy": (*rig).replaceWith,
	"replaced by another job's": func(r *rig, _ backup) {
		other := newRig(r.T)
		h := other.startAt(50)
		other.checkpoint(h)
		other.crash(h)
		r.replaceWith(other.backUp())
	},
}

func (r *rig) suffer(loss func(*rig, backup)) *weir.Handle {
	h := r.startAt(100)
	r.checkpoint(h)
	older := r.backUp()
	r.advance(200)
	r.checkpoint(h)
	loss(r, older)
	return h
}

func TestRestartRefusesAFolderThatHasLostItsCheckpoint(t *testing.T) {
	for name, loss := range losses {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				h := r.suffer(loss)
				committed := r.output()
				r.on("read", nth(1, fail))
				r.in.limit.Store(length)
				r.wantError(h.Wait(), snapshot.ErrDamaged, "checkpoint 1-2", "deleted, emptied or replaced", "--rewind")

				// Neither does the next process start from what is there.
				_, err := r.run()
				r.wantError(err, snapshot.ErrMissing, snapshot.MetadataFolder, "--rewind")
				r.wantRows(committed)
			})
		})
	}
}

func TestCheckpointNoticesThatTheFolderIsLost(t *testing.T) {
	for name, loss := range losses {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				h := r.suffer(loss)
				committed := r.output()
				r.advance(300)
				_, err := h.Checkpoint(r.Context())
				r.wantError(err, snapshot.ErrDamaged, "deleted, emptied or replaced")
				r.wantRows(committed)

				// The checkpoint that noticed is whole, since all state had changed.
				r.finish()
			})
		})
	}
}

func TestRestartRefusesToPassOverMissingMetadata(t *testing.T) {
	simulate(t, func(r *rig) {
		h := r.suffer(func(r *rig, _ backup) { r.remove(slices.Max(r.list(snapshot.MetadataFolder))) })
		r.on("read", nth(1, fail))
		r.in.limit.Store(length)
		r.wantError(h.Wait(), snapshot.ErrMissing, "00000001-00000002", "00000001-00000001 --rewind")
	})
}

func TestJobEndsWhenAFileThatItsCheckpointsShareIsGone(t *testing.T) {
	simulate(t, func(r *rig) {
		h := r.suffer(func(r *rig, _ backup) { r.empty(snapshot.DataFolder) })
		_, err := h.Checkpoint(r.Context())
		r.wantError(err, snapshot.ErrMissing, snapshot.DataFolder)
	})
}

func TestRewindThatIsLeftInPlaceDoesNotCoverALaterLoss(t *testing.T) {
	simulate(t, func(r *rig) {
		ids, _ := r.history()
		r.rewindTo(ids[0])
		h := r.startAt(150)
		newest := r.checkpoint(h)
		r.crash(h)
		r.remove(snapshot.MetadataPath(newest))
		_, err := r.run()
		r.wantError(err, snapshot.ErrMissing, snapshot.MetadataPath(newest))
	})
}

func TestInboxRefusesACheckpointThatLacksConfirmedPushes(t *testing.T) {
	for name, loss := range losses {
		if name == "replaced by another job's" {
			continue // its operators would not fit
		}
		simulate(t, func(r *rig) {
			job := weir.NewJob("pushes", weir.Config{Storage: r.objects, Logger: slog.New(slog.DiscardHandler)})
			inbox := weir.NewInbox[int](job, "in")
			weir.To(inbox.Stream(), "out", weir.EachFunc(func(context.Context, int) error { return nil }))
			var backups []backup
			for n := range 2 {
				h := r.start(job)
				receipt, err := inbox.Push(r.Context(), n)
				r.must(err)
				r.must(receipt.Wait(r.Context()))
				r.must(h.Stop())
				backups = append(backups, r.backUp())
			}
			loss(r, backups[0])
			r.wantError(job.Run(r.Context()), nil, "records that the inbox has confirmed")
		})
	}
}
