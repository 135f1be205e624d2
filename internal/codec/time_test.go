package codec_test

import (
	"bytes"
	"math"
	"testing"
	"time"
	_ "time/tzdata"
)

func loadZone(t testing.TB, name string) *time.Location {
	t.Helper()
	loc, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return loc
}

func TestTimeKeepsInstantAndZone(t *testing.T) {
	instants := []time.Time{
		{},
		time.Unix(0, 0),
		time.Unix(-1, 999_999_999),
		time.Unix(1_700_000_000, 1),
		time.Unix(1<<32, 0),
		time.Unix(1<<34, 0),
		time.Unix(1<<50, 5),
		time.Unix(math.MinInt64, 0),
		time.Unix(math.MaxInt64, 0),
	}
	zones := []*time.Location{
		time.UTC,
		time.Local,
		loadZone(t, "America/New_York"),
		loadZone(t, "Etc/GMT+5"),
		loadZone(t, "CET"),
		time.FixedZone("CET", 3600),
		time.FixedZone("UTC", 0),
		time.FixedZone("Local", 60),
		time.FixedZone("", -12345),
	}
	summer := time.Date(2024, 7, 1, 0, 0, 0, 0, time.UTC)
	for _, zone := range zones {
		for _, instant := range instants {
			want := instant.In(zone)
			got := roundTrip(t, spread(want)).Map["a"]
			checkEqual(t, got.Equal(want), true)
			checkEqual(t, got.String(), want.String())
			checkEqual(t, got.Location().String(), zone.String())
			checkEqual(t, summer.In(got.Location()).String(), summer.In(zone).String())
			if zone == time.UTC || zone == time.Local {
				checkEqual(t, got.Location() == zone, true)
			}
		}
	}
	checkRoundTrip(t, time.Time{})
}

func TestTimeInAZoneThatDiffersHere(t *testing.T) {
	want := time.Date(2024, 7, 1, 12, 0, 0, 0, loadZone(t, "Europe/Paris"))
	stored := encode(t, want)
	// The first does not exist, and the second has another offset.
	for _, name := range []string{"Mars/Olympus", "Asia/Kolkata"} {
		got := decode[time.Time](t, bytes.Replace(stored, []byte("Europe/Paris"), []byte(name), 1))
		checkEqual(t, got.Format(time.RFC3339), "2024-07-01T12:00:00+02:00")
		checkEqual(t, got.Location().String(), name)
	}
}

func TestPinnedTimeBytes(t *testing.T) {
	at := time.Unix(1, 0)
	checkEqual(t, encode(t, at.UTC()), unhex(t, "d6ff00000001"))
	checkEqual(t, encode(t, at.In(time.FixedZone("X", 60))), unhex(t, "94 d6ff00000001 3c a158 c2"))
	checkEqual(t, encode(t, at.In(loadZone(t, "CET"))), unhex(t, "94 d6ff00000001 cd0e10 a3434554 c3"))
}
