package kafka_test

import (
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/restart"
)

// expire deletes the markers of lineages, as the broker does with those that nobody renews.
func (b *broker) expire(lineages ...string) {
	b.awaitMarkers()
	for _, lineage := range lineages {
		_, err := b.admin.DeleteGroup(b.t.Context(), "weir/"+b.name("job")+"/out/"+lineage)
		must(b.t, err)
	}
}

// startAndWrite starts a lineage, and commits a record in its first checkpoint.
func (b *broker) startAndWrite(start weir.Start, record int) (checkpoint.ID, error) {
	ctx := b.t.Context()
	must(b.t, b.sink().Recover(ctx, start, nil))
	w, err := b.sink().Open(ctx, start, 0)
	must(b.t, err)
	must(b.t, w.Write(record))
	id := weir.TxnID{Lineage: start.Lineage, Checkpoint: checkpoint.ID{Epoch: start.Epoch, Seq: 1}}
	txn, _, err := w.Prepare(id, false)
	must(b.t, err)
	return id.Checkpoint, b.sink().Commit(ctx, txns{{ID: id, Value: txn}})
}

func wantRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if !restart.IsPermanent(err) || !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %v, want a permanent one with %q", err, want)
	}
}

func TestLiveLineageSpeaksForThoseWhoseMarkersHaveExpired(t *testing.T) {
	t.Parallel()
	for name, expired := range map[string][]string{"first": {"one"}, "second": {"two"}, "both": {"one", "two"}} {
		t.Run(name, func(t *testing.T) {
			b := anyBegun(t)
			must(t, b.sink().Commit(t.Context(), prepare(t, b.sink(), 1, 0)))
			second, err := b.startAndWrite(own(t, branching("two", 1)), 1)
			must(t, err)
			// The third has had no output of its own.
			third := weir.Start{Job: b.name("job"), Sink: "out", Lineage: "three", Ancestors: []string{"two", "one"}, Epoch: 3, Resumed: second}
			must(t, b.sink().Recover(t.Context(), third, nil))
			b.expire(expired...)

			wantRefusal(t, b.sink().Recover(t.Context(), own(t, branching("again", 1)), nil), "would repeat it")
			wantRefusal(t, b.sink().Recover(t.Context(), own(t, resuming(1)), nil), "taken over")
			rewind := own(t, branching("rewound", 1))
			rewind.Rewound = true
			must(t, b.sink().Recover(t.Context(), rewind, nil))

			// A restore that repeats nothing takes over from the third.
			fourth := third
			fourth.Lineage = "four"
			_, err = b.startAndWrite(fourth, 2)
			must(t, err)
			wantRefusal(t, b.sink().Recover(t.Context(), third, nil), "taken over")
			wantNumbers(t, b.output(), 0, 1, 2)
		})
	}
}

func TestRestoreAfterAllMarkersHaveExpiredGoesOnOnce(t *testing.T) {
	t.Parallel()
	b := anyBegun(t)
	b.expire("one")
	_, err := b.startAndWrite(own(t, branching("two", 1)), 0)
	must(t, err)
	wantRefusal(t, b.sink().Recover(t.Context(), own(t, branching("three", 1)), nil), "would repeat it")
}
