// Bench runs one workload through weir's public API and prints one JSON line.
//
//	go run ./bench WORKLOAD [events]
//
// docs/performance.md defines the workloads and compares them with Flink.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/statebackend/pebble"
)

var profile = flag.String("cpuprofile", "", "write a CPU profile of the measured run to this `file`")

func main() {
	flag.Parse()
	if err := bench(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func bench(args []string) error {
	names := slices.Concat(slices.Sorted(maps.Keys(workloads)), slices.Sorted(maps.Keys(steadyWorkloads)))
	if len(args) < 1 || len(args) > 2 || !slices.Contains(names, args[0]) {
		return fmt.Errorf("usage: bench WORKLOAD [events]; WORKLOAD is one of %s", strings.Join(names, ", "))
	}
	name, events := args[0], int64(0)
	if len(args) == 2 {
		var err error
		if events, err = strconv.ParseInt(args[1], 10, 64); err != nil || events <= 0 {
			return errors.New("events must be a positive integer")
		}
	}
	w, ok := workloads[name]
	if !ok {
		return steady(name, cmp.Or(events, steadyEvents))
	}
	measured := size{cmp.Or(events, w.events), w.load}
	warmUps := []size{{events: max(1, measured.events/3)}, {events: max(1, measured.events/3)}}
	if w.load > 0 {
		warmUps = []size{{200_000, 200_000}}
	}
	for _, s := range warmUps {
		if _, err := run(name, s, ""); err != nil {
			return err
		}
		debug.FreeOSMemory()
	}
	r, err := run(name, measured, *profile)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}

func config(name, dir string) weir.Config {
	cfg := weir.Config{
		CheckpointDir: dir,
		Checkpoints:   checkpoint.Config{Interval: time.Second},
		Parallelism:   parallelism,
		Restart:       restart.None{},
	}
	if strings.HasSuffix(name, "-disk") {
		cfg.Backend, cfg.StateMemory = pebble.New(), 128<<20
	}
	return cfg
}

// run runs a workload once, with checkpoints in a temporary folder.
func run(name string, s size, profile string) (r report, err error) {
	dir, err := os.MkdirTemp("", "weir-bench-")
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	p := &probe{size: s}
	if profile != "" {
		f, err := os.Create(profile)
		if err != nil {
			return r, err
		}
		defer f.Close()
		defer pprof.StopCPUProfile()
		p.onStart = func() { _ = pprof.StartCPUProfile(f) } // fails only if one is running
	}
	var checkpoints []checkpoint.Record
	cfg := config(name, dir)
	cfg.Listeners = []execution.Listener{func(s execution.Status) {
		if s.Checkpoints.Completed > len(checkpoints) {
			checkpoints = append(checkpoints, s.Checkpoints.Latest)
		}
	}}
	job := weir.NewJob(name, cfg)
	workloads[name].build(job, p)
	if err := job.Run(context.Background()); err != nil {
		return r, err
	}
	return p.report(name, checkpoints), nil
}
