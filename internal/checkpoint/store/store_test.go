package store

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/storage"
)

// flaky is one instance's view of the storage.
type flaky struct {
	storage.Storage
	loseReplies bool   // creates take effect, and report failure
	undeletable string // a folder
	afterList   func()
}

func (f *flaky) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := f.Storage.Create(ctx, name, write); err != nil || !f.loseReplies {
		return err
	}
	return errInjected
}

func (f *flaky) Delete(ctx context.Context, name string) error {
	if strings.HasPrefix(name, f.undeletable+"/") {
		return errInjected
	}
	return f.Storage.Delete(ctx, name)
}

func (f *flaky) List(ctx context.Context, folder string) ([]string, error) {
	if after := f.afterList; after != nil {
		f.afterList = nil
		defer after()
	}
	return f.Storage.List(ctx, folder)
}

// An instance is one process of a job.
type instance struct {
	*Store
	t     *testing.T
	flaky *flaky
	last  checkpoint.ID
}

func newInstance(t *testing.T, objects storage.Storage, owner string, retain int) *instance {
	f := &flaky{Storage: objects}
	return &instance{Store: New(f, checkpoint.Config{Retain: retain}, owner), t: t, flaky: f}
}

func (in *instance) check(err, want error) {
	in.t.Helper()
	if !errors.Is(err, want) {
		in.t.Fatalf("got error %v, want %v", err, want)
	}
}

// start resumes the newest checkpoint.
func (in *instance) start() *instance {
	in.t.Helper()
	ctx := in.t.Context()
	epoch, err := in.Claim(ctx, 0)
	in.check(err, nil)
	ids, err := in.Checkpoints(ctx)
	in.check(err, nil)
	first := new(snapshot.Metadata)
	if len(ids) > 0 {
		first, err = in.Read(ctx, ids[0])
		in.check(err, nil)
	}
	in.last = checkpoint.ID{Epoch: epoch}
	first.ID = in.last
	in.check(in.Begin(ctx, first, ids), nil)
	return in
}

func (in *instance) put(name string) {
	in.t.Helper()
	in.check(in.flaky.Storage.Create(in.t.Context(), name, func(io.Writer) error { return nil }), nil)
}

// write takes a checkpoint that has a file of its own and those of some others.
func (in *instance) write(shares ...checkpoint.ID) error {
	in.last.Seq++
	in.put(snapshot.DataPath(in.last, "file"))
	keyed := snapshot.Keyed{Groups: 1, End: 1}
	for _, id := range append(shares, in.last) {
		keyed.Files = append(keyed.Files, snapshot.File{Path: snapshot.DataPath(id, "file"), Name: id.String()})
	}
	m := &snapshot.Metadata{ID: in.last, Origin: in.last, Operators: []snapshot.Operator{{Keyed: []snapshot.Keyed{keyed}}}}
	if err := in.Write(in.t.Context(), m); err != nil {
		return err
	}
	in.Retain()
	return nil
}

func (in *instance) sweep() error { return in.Sweep(in.t.Context(), in.last) }

func (in *instance) complete(shares ...checkpoint.ID) checkpoint.ID {
	in.t.Helper()
	in.check(errors.Join(in.write(shares...), in.sweep()), nil)
	return in.last
}

// want checks the checkpoints that the objects in a folder were written for.
func (in *instance) want(folder string, want ...string) {
	in.t.Helper()
	names, err := in.flaky.Storage.List(in.t.Context(), folder)
	in.check(err, nil)
	names = slices.DeleteFunc(names, snapshot.IsReceipt)
	for i, name := range names {
		if id, ok := snapshot.WrittenFor(name); ok {
			names[i] = id.String()
		}
	}
	if !slices.Equal(names, want) {
		in.t.Fatalf("%s holds %v, want %v", folder, names, want)
	}
}

func TestCheckpointThatIsWrittenButNotRetainedReplacesNoOther(t *testing.T) {
	a := newInstance(t, storage.Memory(), "a", 1).start()
	base := a.complete()
	a.last.Seq++
	a.check(a.Write(t.Context(), &snapshot.Metadata{ID: a.last, Origin: a.last}), nil)
	a.check(a.sweep(), nil)
	a.complete(base)
	a.want(snapshot.DataFolder, "1-1", "1-3")
}

func TestEpochsNeverRepeat(t *testing.T) {
	objects := storage.Memory()
	a := newInstance(t, objects, "a", 3).start().start()
	a.want(snapshot.EpochFolder, "1-0", "2-0")

	// Not even in a folder that was copied without its claims.
	a.check(a.sweep(), nil)
	a.check(objects.Delete(t.Context(), snapshot.EpochPath(a.last)), nil)
	newInstance(t, objects, "b", 3).start().want(snapshot.EpochFolder, "3-0")
}

func TestClaimWithALostReplyDoesNotFenceItsOwner(t *testing.T) {
	a := newInstance(t, storage.Memory(), "a", 3)
	a.flaky.loseReplies = true
	_, err := a.Claim(t.Context(), 0)
	a.check(err, errInjected)
	a.flaky.loseReplies = false
	a.start().want(snapshot.MetadataFolder, "2-0")
}

func TestFencedInstanceCannotCompleteSweepOrRestart(t *testing.T) {
	objects := storage.Memory()
	a := newInstance(t, objects, "a", 1).start()
	a.check(a.write(), nil)
	newInstance(t, objects, "b", 1).start()
	a.check(a.write(), checkpoint.ErrFenced)
	a.check(a.sweep(), checkpoint.ErrFenced)
	_, err := a.Claim(t.Context(), 0)
	a.check(err, checkpoint.ErrFenced)
	a.want(snapshot.MetadataFolder, "1-0", "1-1", "1-2", "2-0")
	a.want(snapshot.EpochFolder, "1-0", "2-0")
}

func TestRestartDoesNotOvertakeASuccessorThatStartsMeanwhile(t *testing.T) {
	objects := storage.Memory()
	a, b := newInstance(t, objects, "a", 3).start(), newInstance(t, objects, "b", 3)
	a.flaky.afterList = func() { b.start() }
	_, err := a.Claim(t.Context(), 0)
	a.check(err, checkpoint.ErrFenced)
	b.complete()
}

func TestRetentionKeepsSharedFiles(t *testing.T) {
	a := newInstance(t, storage.Memory(), "a", 2).start()
	base := a.complete()
	for range 3 {
		a.complete(base)
	}
	a.complete()
	a.want(snapshot.MetadataFolder, "1-4", "1-5")
	a.want(snapshot.DataFolder, "1-1", "1-4", "1-5")
	a.complete()
	a.want(snapshot.DataFolder, "1-5", "1-6")
}

func TestRestartsDoNotPushOlderCheckpointsOut(t *testing.T) {
	a := newInstance(t, storage.Memory(), "a", 3).start()
	for range 3 {
		a.complete()
	}
	for range 4 {
		a.check(a.start().sweep(), nil)
	}
	a.want(snapshot.MetadataFolder, "1-1", "1-2", "5-0")
	a.want(snapshot.DataFolder, "1-1", "1-2", "1-3")
	a.want(snapshot.EpochFolder, "5-0")
}

func TestCheckpointThatLandedTooLateIsNotRetained(t *testing.T) {
	objects := storage.Memory()
	a := newInstance(t, objects, "a", 3).start()
	a.complete()
	b := newInstance(t, objects, "b", 3).start()
	a.check(a.write(), checkpoint.ErrFenced)
	b.check(b.start().sweep(), nil)
	b.want(snapshot.MetadataFolder, "1-0", "3-0")
}

func TestDoubtfulCheckpointIsKeptWholeUntilALaterOneCompletes(t *testing.T) {
	a := newInstance(t, storage.Memory(), "a", 1).start()
	a.complete()
	a.flaky.loseReplies = true
	for range 2 {
		a.check(a.write(), errInjected)
		a.check(a.sweep(), nil)
	}
	a.want(snapshot.MetadataFolder, "1-1", "1-2", "1-3")
	a.want(snapshot.DataFolder, "1-1", "1-2", "1-3")
	a.flaky.loseReplies = false
	a.complete()
	a.want(snapshot.MetadataFolder, "1-4")
	a.want(snapshot.DataFolder, "1-4")
}

func TestNothingIsSweptBeforeTheRestorePointIsRecorded(t *testing.T) {
	objects := storage.Memory()
	newInstance(t, objects, "a", 1).start().complete()
	b := newInstance(t, objects, "b", 1)
	epoch, err := b.Claim(t.Context(), 0)
	b.check(err, nil)
	b.check(b.Sweep(t.Context(), checkpoint.ID{Epoch: epoch}), nil)
	b.want(snapshot.MetadataFolder, "1-1")
	b.want(snapshot.DataFolder, "1-1")
}

func TestSweepRemovesLeftoversButNeitherNewerNorForeignFiles(t *testing.T) {
	a := newInstance(t, storage.Memory(), "a", 1).start()
	id := a.complete()
	a.put(snapshot.DataPath(id, "late upload"))
	a.put(snapshot.MetadataPath(id) + ".tmpXYZ")
	a.put(snapshot.DataPath(checkpoint.ID{Epoch: 1, Seq: 2}, "under way"))
	a.put("data/notes.txt")
	a.check(a.sweep(), nil)
	a.want(snapshot.MetadataFolder, "1-1")
	a.want(snapshot.DataFolder, "1-1", "1-2", "data/notes.txt")
}

func TestDataOutlivesMetadataThatCannotBeDeleted(t *testing.T) {
	a := newInstance(t, storage.Memory(), "a", 1).start()
	a.complete()
	a.flaky.undeletable = snapshot.MetadataFolder
	a.check(errors.Join(a.write(), a.sweep()), errInjected)
	a.want(snapshot.DataFolder, "1-1", "1-2")
	a.flaky.undeletable = ""
	a.check(a.sweep(), nil)
	a.want(snapshot.DataFolder, "1-2")
}

func TestMetadataUnderAnotherNameIsDamaged(t *testing.T) {
	a := newInstance(t, storage.Memory(), "a", 1)
	id := checkpoint.ID{Epoch: 1, Seq: 2}
	a.check(a.flaky.Create(t.Context(), snapshot.MetadataPath(id), func(w io.Writer) error {
		return snapshot.WriteMetadata(w, &snapshot.Metadata{ID: checkpoint.ID{Epoch: 1, Seq: 1}})
	}), nil)
	m, err := a.Read(t.Context(), id)
	a.check(err, snapshot.ErrDamaged)
	if m != nil {
		t.Error("damaged metadata is handed out")
	}
}

var errInjected = errors.New("injected fault")
