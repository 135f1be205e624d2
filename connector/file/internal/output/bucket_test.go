package output

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/storage"
)

var errDeath = errors.New("the process has died")

// dyingAt returns a folder in which all changes fail from a step on.
func dyingAt(f Folder, step int64) Folder {
	var steps atomic.Int64
	f.beforeChange = func() error {
		if steps.Add(1) >= step {
			return errDeath
		}
		return nil
	}
	return f
}

// The store spoils an upload twice, and the recovery after that dies at each of its steps in turn.
// The part is a staged one in the first case, and one that a recovery makes of the spool in the second.
func TestSpoiledUploadIsPublishedOnce(t *testing.T) {
	t.Parallel()
	for _, isLast := range []bool{true, false} {
		for step, reached := int64(1), true; reached; step++ {
			l := newBucketLake(t)
			must(t, l.restart(1))
			must(t, l.checkpoint(isLast, "1a"))
			l.store.spoil = 2
			for l.store.spoil > 0 {
				if err := l.restart(0); !errors.Is(err, storage.ErrSpoiled) {
					t.Fatalf("got %v, want a spoiled upload", err)
				}
			}
			reached = dyingAt(l.folder, step).Recover(l.start, nil, l.pending) != nil

			got := l.consume()
			if err := l.restart(0); err != nil && (len(got) == 0 || !l.confirmTaken(err)) {
				t.Fatalf("after step %d: %v", step, err)
			}
			got = append(got, l.consume()...)
			must(t, l.restart(0))
			testutil.Equal(t, append(got, l.consume()...), [][]string{{"1a"}})
			testutil.Equal(t, l.leftovers(), nil)
		}
	}
}

// The job dies at each step of a commit, and then the store drops its uploads. Only once the ledger
// has the part does a user have to say that it was not published.
func TestDroppedUploadIsNeverTakenForPublished(t *testing.T) {
	t.Parallel()
	remedy := regexp.MustCompile(`copy fake://bucket/(\S+) to fake://bucket/(\S+)`)
	for step, reached := int64(1), true; reached; step++ {
		l := newBucketLake(t)
		must(t, l.restart(1))
		l.writers[0].Watermark(hour(2))
		must(t, l.checkpoint(true, "1a"))
		prepared := l.all()
		reached = dyingAt(l.folder, step).Commit(l.pending) != nil
		isUncertain := len(l.store.uploads) > 0 && !maps.Equal(l.all(), prepared)
		clear(l.store.uploads)
		if isUncertain {
			before := l.all()
			err := l.restart(1)
			testutil.ErrorContains(t, err, "copy ")
			testutil.Equal(t, l.all(), before)
			names := remedy.FindStringSubmatch(err.Error())
			l.store.objects[names[2]] = l.store.objects[names[1]]
		}
		must(t, l.restart(1))
		testutil.Equal(t, l.consume(), [][]string{{"1a"}})
		must(t, l.restart(1))
		testutil.Equal(t, l.consume(), nil)
		testutil.Equal(t, l.markers(), []string{hourFolder(1)})
		testutil.Equal(t, l.leftovers(), nil)
	}
}

// Another run has had the folder since, so the ledger no longer says that the commit had begun.
func TestSourceThatTheLedgerHasForgottenIsNotPublishedAgain(t *testing.T) {
	t.Parallel()
	for step, reached := int64(1), true; reached; step++ {
		l := newBucketLake(t)
		must(t, l.restart(1))
		must(t, l.checkpoint(true, "1a"))
		reached = dyingAt(l.folder, step).Commit(l.pending) != nil
		got := l.consume()
		must(t, l.folder.claim(Start{Job: "job", Sink: "sink", Lineage: "w", Epoch: 1}))
		_ = l.restart(1) // It may well be refused.
		testutil.Equal(t, append(got, l.consume()...), [][]string{{"1a"}})
	}
}

func TestCommitReplacesASpoiledUpload(t *testing.T) {
	t.Parallel()
	l := newBucketLake(t)
	must(t, l.restart(1))
	must(t, l.checkpoint(true, "1a"))
	l.store.spoil = 1
	testutil.ErrorContains(t, l.folder.Commit(l.pending), "can no longer be completed")
	must(t, l.folder.Commit(l.pending))
	testutil.Equal(t, l.consume(), [][]string{{"1a"}})
	must(t, l.restart(1))
	testutil.Equal(t, l.consume(), nil)
	testutil.Equal(t, l.leftovers(), nil)
}

// Readers of a lake match objects by these, in any folder.
func TestHiddenObjectsLookLikeNoPart(t *testing.T) {
	t.Parallel()
	looksLikePart := func(name string) bool { return strings.Contains(name, "part-") || strings.HasSuffix(name, ".txt") }
	for step, reached := int64(1), true; reached; step++ {
		l := newBucketLake(t)
		must(t, l.restart(1))
		must(t, l.checkpoint(true, "1a"))
		if !slices.ContainsFunc(l.leftovers(), func(name string) bool { return strings.Contains(name, sourceMark) }) {
			t.Fatalf("there is no source among %q", l.leftovers())
		}
		reached = dyingAt(l.folder, step).Commit(l.pending) != nil
		l.consume()
		testutil.Equal(t, l.names(looksLikePart), nil)
	}
}
