package main

import (
	"context"
	"os"
	"time"

	"github.com/weir/weir/execution"
)

// startup times a job from the launch of its process, which only a parent can know.
func startup(s settings) (any, error) {
	launched, err := time.Parse(time.RFC3339Nano, os.Getenv(launchedVariable))
	if err != nil {
		return child(s.name, s.size)
	}
	return inTempDir(func(dir string) (report, error) {
		p, began := newProbe(s), time.Now()
		err := p.job(count, s.config(dir)).Run(context.Background())
		ended, r := time.Now(), p.report()
		r.Startup = milliseconds(ended.Sub(launched))
		r.Job = milliseconds(ended.Sub(began))
		return r, err
	})
}

// plan times the building of the count workload's graphs. The scenario's size is the parallelism.
func plan(s settings) (any, error) {
	s.parallelism = int(s.size)
	began := time.Now()
	jobGraph, err := newProbe(s).job(count, s.config("")).Plan()
	if err != nil {
		return nil, err
	}
	planned := time.Now()
	tasks := len(execution.NewGraph(jobGraph).Vertices)
	return planReport{s.name, s.parallelism, tasks, milliseconds(planned.Sub(began)), milliseconds(time.Since(planned))}, nil
}

type planReport struct {
	Workload    string  `json:"workload"`
	Parallelism int     `json:"parallelism"`
	Tasks       int     `json:"tasks"`
	Plan        float64 `json:"plan_ms"`
	Graph       float64 `json:"graph_ms"`
}
