package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
)

const (
	queryRate = 10_000 // queries per second
	askers    = 64
)

func queryCost(s settings) (any, error) {
	return contrasted(s, s, "count-queried", func(r report) float64 { return r.Seconds })
}

// query reads the counts of random keys at queryRate until the job ends, and returns the rate of
// the answers.
func (p *probe) query(job *weir.Handle) (int64, error) {
	counts, err := weir.NewQuery[uint64, int64](job, "count", "value")
	if err != nil {
		return 0, err
	}
	var asked, answered atomic.Int64
	var group errgroup.Group
	began := time.Now()
	for range askers {
		group.Go(func() error {
			for {
				n := asked.Add(1)
				time.Sleep(time.Until(began.Add(time.Duration(n) * time.Second / queryRate)))
				if _, err := counts.Get(context.Background(), p.anyKey(0, mix(uint64(n)))); err != nil {
					return err
				}
				answered.Add(1)
			}
		})
	}
	if err := group.Wait(); !errors.Is(err, execution.ErrEnded) {
		return 0, err
	}
	return int64(float64(answered.Load()) / time.Since(began).Seconds()), nil
}
