package main

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir"
	"github.com/weir/weir/control"
)

func metricsCost(s settings) (any, error) {
	return contrasted(s, s, "count-watched", func(r report) float64 { return r.Seconds })
}

// scrape gathers all metrics and a diagnosis ten times a second, until the job ends.
func scrape(job *weir.Handle) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(control.Collector(job))
	for tick := time.Tick(100 * time.Millisecond); ; job.Diagnose() {
		if _, err := registry.Gather(); err != nil {
			return err
		}
		select {
		case <-job.Done():
			return nil
		case <-tick:
		}
	}
}
