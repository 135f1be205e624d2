package main

import "time"

func backpressure(s settings) (any, error) {
	if err := warmUp(count, newProbe(s.sized(2_000_000))); err != nil {
		return nil, err
	}
	return braked(s).run(count)
}

// braked returns a probe whose sink sleeps 1 ms after every 20 rows.
func braked(s settings) *probe {
	p := newProbe(s)
	p.onOpen = func(int) func() error {
		rows := 0
		return func() error {
			rows++
			if rows%20 == 0 {
				time.Sleep(time.Millisecond)
			}
			return nil
		}
	}
	return p
}
