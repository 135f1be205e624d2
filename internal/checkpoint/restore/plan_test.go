package restore

import (
	"bytes"
	"slices"
	"testing"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/testing/testutil"
)

// A task that outlives a regional failover may name any file of the checkpoint before it, so the
// new epoch's first checkpoint must keep those from the sweep, even if they hold no entry.
func TestUnchangedJobKeepsTheFilesOfEmptyState(t *testing.T) {
	var header bytes.Buffer
	_, err := snapshot.NewEntryWriter(&header)
	testutil.NoError(t, err)
	empty := func(path string) snapshot.File { return snapshot.File{Path: path, Size: int64(header.Len())} }
	keys, err := codec.For[int]()
	testutil.NoError(t, err)
	sig := snapshot.Signature{Name: "count", Key: new(keys.Plan().Schema())}
	before := &snapshot.Metadata{Operators: []snapshot.Operator{{Signature: sig, Keyed: []snapshot.Keyed{
		{Groups: 2, End: 1, Entries: new(empty("flat"))},
		{Groups: 2, Start: 1, End: 2, Chain: []snapshot.Link{{File: empty("link"), Images: []int{1}}}},
	}}}}
	testutil.Equal(t, holdsState(before.Operators[0]), false)

	p, err := newPlan(before, Job{Operators: []snapshot.Signature{sig}}, false)
	testutil.NoError(t, err)
	var after snapshot.Metadata
	after.Operators, err = mover{}.apply(t.Context(), p)
	testutil.NoError(t, err)
	testutil.Equal(t, slices.Collect(after.Files()), []snapshot.File{empty("flat"), empty("link")})
}
