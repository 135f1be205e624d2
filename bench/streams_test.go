package main

import (
	"encoding/json"
	"maps"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testutil"
)

func TestModelSumsWhatIsProduced(t *testing.T) {
	const minutes = 3
	feed := orderFeed{shops: 100, perMinute: 1000}
	want := minuteSums{}
	var newest int64
	for i := range feed.closing(minutes) {
		var o struct {
			Shop                    string
			Quantity, Cents, Placed int64
		}
		record := feed.record("orders", i)
		testutil.NoError(t, json.Unmarshal(record.Value, &o))
		newest = max(newest, o.Placed)
		if string(record.Key) != o.Shop || newest-o.Placed > disorderMS {
			t.Fatalf("%s has the key %s, and comes after %d", record.Value, record.Key, newest)
		}
		key := shopMinute{o.Shop, time.UnixMilli(o.Placed).Truncate(time.Minute).UnixMilli()}
		want[key] = minuteSum{want[key].Orders + 1, want[key].Cents + o.Quantity*o.Cents}
	}
	// The jobs close a minute 10 s after its end.
	maps.DeleteFunc(want, func(key shopMinute, _ minuteSum) bool { return key.Minute+minuteMS+10_000 > newest })
	testutil.Equal(t, feed.sums(minutes), want)
}

func TestWrongOutputIsNoticed(t *testing.T) {
	got := minuteSums{}
	add := func(key string) error {
		_, err := got.add([]byte(key), []byte(`{"shop":"a","minute":60000,"orders":2,"cents":30}`))
		return err
	}
	testutil.ErrorContains(t, add("b"), `has the key "b"`)
	testutil.NoError(t, add("a"))
	testutil.ErrorContains(t, add("a"), "is the second")

	a, b := shopMinute{"a", 60000}, shopMinute{"b", 60000}
	testutil.NoError(t, got.compare(minuteSums{a: {2, 30}}))
	testutil.ErrorContains(t, got.compare(minuteSums{a: {2, 31}}), "Cents:31")
	testutil.ErrorContains(t, got.compare(minuteSums{a: {2, 30}, b: {1, 1}}), "Shop:b")
	testutil.ErrorContains(t, got.compare(minuteSums{}), "there are 1 rows")
}

func TestCPUInStat(t *testing.T) {
	testutil.Equal(t, cpuInStat("7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 250 31 5 6 20 0"), 2810*time.Millisecond)
}
