package main

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/bench/nexmark"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/hashstore"
	"github.com/weir/weir/statebackend/pebble"
	"github.com/weir/weir/weirtest"
)

// nexmarkResults has the rows and the checksum of 150,000 events, from flink/nexmark/reference.go.
var nexmarkResults = map[string]string{
	"q1": "138000 54104b26942fe0be", "q2": "521 e45fb3f9b4147a5e", "q3": "738 d1dea64fa1b3ded5", "q4": "5 321a0e0fce956de8",
	"q5": "12 788184d7eb4b30a2", "q7": "2 7d1ac01872d6fbf6", "q8": "1251 9eb69e35791c308a", "q9": "8259 278f23139ce1cb3a",
	"q11": "2921 ab74df9ec55a535e", "q15": "1 28145b5f8fd79d9a", "q17": "8990 5c3fdfe7958f2fb2", "q18": "42950 704a4075e6433bd6",
	"q19": "65920 ba300d9071a017be", "q20": "34270 91d2dd948ac0066d",
}

func TestNexmarkOnEveryBackend(t *testing.T) {
	if testing.Short() {
		t.Skip("the chaos test runs the same queries on far fewer events")
	}
	for name, query := range nexmark.Queries {
		for _, backend := range []statebackend.Backend{nil, hashstore.New(), pebble.New()} {
			s := small("nexmark-"+name, 150_000)
			s.interval = 100 * time.Millisecond
			if backend != nil {
				s.name += "-disk"
				s.backend = backend
				s.stateMemory = 8 << 20
			}
			r, err := newProbe(s).run(nexmarkJob(query))
			if got := fmt.Sprint(r.Rows, " ", r.Checksum); err != nil || got != nexmarkResults[name] {
				t.Errorf("%s on %T: got %s, error %v; want %s", name, backend, got, err, nexmarkResults[name])
			}
		}
	}
}

// finalRows returns the hashes that have been inserted more often than retracted.
func finalRows(t *testing.T, rows []nexmark.Row) (final []uint64) {
	counts := map[uint64]int{}
	for _, row := range rows {
		if row.Retracted {
			counts[row.Hash]--
		} else {
			counts[row.Hash]++
		}
	}
	for hash, n := range counts {
		if n < 0 {
			t.Fatalf("the row %x is retracted more often than inserted", hash)
		}
		final = append(final, slices.Repeat([]uint64{hash}, n)...)
	}
	return testutil.Sorted(final)
}

func TestNexmarkUnderChaos(t *testing.T) {
	// Time passes this much faster, so that windows fire among so few events.
	const stretch = 200
	const seeds = 3
	var splits [2][]nexmark.Event
	for i := range int64(1500) {
		splits[i%2] = append(splits[i%2], nexmark.At(i))
	}
	// No auction among these has an id that q2 selects.
	splits[0] = append(splits[0], nexmark.Event{Bid: nexmark.Bid{Auction: 1230, Price: 1, Time: splits[0][740].Bid.Time, Channel: "c", URL: "u", Extra: "e"}})
	for i, name := range slices.Sorted(maps.Keys(nexmark.Queries)) {
		t.Run(name, func(t *testing.T) {
			t.Setenv("WEIR_CHAOS_SEEDS", fmt.Sprint(i*seeds+1, "-", (i+1)*seeds))
			weirtest.Chaos(t, weir.Config{Parallelism: 2}, seeds, func(t *testing.T) weirtest.Trial[uint64] {
				out := weirtest.NewOutput[nexmark.Row]("rows")
				return weirtest.Trial[uint64]{
					Build: func(job *weir.Job) {
						events := weir.From(job, "events", weirtest.Records(splits[:]...)).RateLimit(1000)
						events.EventTime(func(e nexmark.Event) time.Time { return time.UnixMilli(e.Time().UnixMilli() % 1e6 * stretch) }, 60*time.Millisecond*stretch)
						out.Collect(nexmark.Queries[name](events))
					},
					Committed: func() []uint64 { return finalRows(t, out.Committed()) },
				}
			})
		})
	}
}
