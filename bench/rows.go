package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir"
)

// A bid has about 200 bytes, most of them in strings.
type bid struct {
	Auction, Bidder, Price, Time int64
	Channel, URL, Extra          string
}

// bids has about 16 for each auction, but every other one is for a hot auction, as in Nexmark.
func bids(job *weir.Job, p *probe) weir.Stream[bid] {
	padding := strings.Repeat("x", 100)
	return generate(job, p, func(i int64) bid {
		u := mix(uint64(i))
		auction := i/16 + int64(u>>8%100)
		if u%2 == 0 {
			auction = i / 1600 * 100
		}
		return bid{
			Auction: auction, Bidder: int64(u >> 40), Price: int64(u >> 16 % 1e6), Time: i,
			Channel: fmt.Sprint("channel-", u>>20%1e4),
			URL:     fmt.Sprintf("https://example.com/%016x/item.htm?query=%d", u, i),
			Extra:   strings.Clone(padding[:60+u>>32%40]),
		}
	})
}

func auctionOf(b bid) int64 { return b.Auction }

// rowsInLists keeps every bid in the list of its auction.
func rowsInLists(job *weir.Job, p *probe) {
	out := weir.Process(weir.KeyBy(bids(job, p), auctionOf), "keep", func(s *weir.Setup[int64, uint64]) bidKeeper {
		return bidKeeper{weir.NewList[bid](s, "bids")}
	})
	checksum(out, p, mix)
}

type bidKeeper struct{ bids weir.List[bid] }

func (k bidKeeper) Process(c *weir.Context[int64, uint64], b bid) error {
	k.bids.Append(b)
	c.Emit(uint64(k.bids.Len()))
	return nil
}

// rowsInJoin keeps every bid waiting for the few that have a round price.
func rowsInJoin(job *weir.Job, p *probe) {
	const always = 1000 * time.Hour
	all := bids(job, p).EventTime(func(b bid) time.Time { return time.UnixMilli(b.Time) }, weir.Forever)
	few := weir.Filter(all, func(b bid) bool { return b.Price%1000 == 0 })
	pairs := weir.IntervalJoin(weir.KeyBy(all, auctionOf), weir.KeyBy(few, auctionOf), "join", -always, always,
		func(l, r bid) uint64 { return hash(uint64(l.Time), uint64(r.Time)) })
	checksum(pairs, p, mix)
}

type rowsReport struct {
	Workload        string `json:"workload"`
	Events          int64  `json:"events"`
	EventsPerSecond int64  `json:"events_per_second"`
	// State is the size of a savepoint, which holds each row once.
	State   int64 `json:"state_mib"`
	PeakRSS int64 `json:"peak_rss_mib"`
}

// rows measures the memory that a workload's rows take. Its input never ends, so they are all kept.
func rows(w workload) func(settings) (any, error) {
	return func(s settings) (any, error) {
		return inTempDir(func(dir string) (_ any, err error) {
			p := newProbe(s.sized(s.size + int64(s.parallelism)))
			p.limit.Store(s.size)
			cfg := s.config(dir + "/checkpoints")
			cfg.SavepointDir = dir
			began := time.Now()
			job, err := p.job(w, cfg).Start(context.Background())
			if err != nil {
				return nil, err
			}
			defer func() { err = errors.Join(err, job.Stop()) }()
			if err := await(job, func() bool { return p.emitted.Load() == s.size }); err != nil {
				return nil, err
			}
			if _, err := job.Checkpoint(context.Background()); err != nil {
				return nil, err
			}
			r := rowsReport{Workload: s.name, Events: s.size, EventsPerSecond: int64(float64(s.size) / time.Since(began).Seconds()), PeakRSS: peakRSS() >> 20}
			path, err := job.Savepoint(context.Background())
			r.State = folderSize(path) >> 20
			return r, err
		})
	}
}
