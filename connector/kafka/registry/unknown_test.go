package registry

import (
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testutil"
)

func TestOnlyLikelyIDsAreWaitedForInAFlood(t *testing.T) {
	t.Parallel()
	var u unknownIDs
	now := time.Unix(1e9, 0)
	u.found(100)
	testutil.Equal(t, u.judge(5000, now), askAndWait)
	for id := range 3 * maxRemembered {
		u.add(10_000+id, now)
	}
	testutil.Equal(t, len(u.deniedAt) <= maxRemembered, true)
	testutil.Equal(t, u.judge(5000, now), askOnce)
	testutil.Equal(t, u.judge(1<<30, now), askOnce) // The registry has not told its highest id.
	testutil.Equal(t, u.judge(101, now), askAndWait)

	// The next id may be given out just after a corrupt record has had it.
	u.add(101, now)
	testutil.Equal(t, u.judge(101, now), refuse)
	testutil.Equal(t, u.judge(101, now.Add(nearMemory)), askOnce)
	testutil.Equal(t, u.judge(5000, now.Add(memory)), askAndWait)
}
