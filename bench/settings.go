package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/statebackend"
	"github.com/weir/weir/statebackend/hashstore"
	"github.com/weir/weir/statebackend/pebble"
)

// settings are what the command line says.
type settings struct {
	name              string
	size, keys        int64
	parallelism, runs int
	kills             int
	interval          time.Duration
	stateMemory       int64
	backend           statebackend.Backend
	checkpoints       string
	profile           string
}

func defaults() settings {
	return settings{parallelism: 2, runs: 3, kills: 5, interval: time.Second, stateMemory: 128 << 20, backend: hashstore.New()}
}

func (s *settings) declare() *flag.FlagSet {
	f := flag.NewFlagSet("bench", flag.ContinueOnError)
	f.StringVar(&s.profile, "cpuprofile", "", "write a CPU profile of the measured run to this `file`")
	f.DurationVar(&s.interval, "interval", s.interval, "the time between checkpoints")
	f.IntVar(&s.parallelism, "parallelism", s.parallelism, "the subtasks of each operator")
	f.IntVar(&s.runs, "runs", s.runs, "how often each side of a comparison runs")
	f.IntVar(&s.kills, "kills", s.kills, "how often each side is killed")
	f.Func("keys", "the `number` of keys", func(text string) error {
		n, err := parseSize(text)
		s.keys = n
		if n >= 1<<32 {
			return errors.New("keys are drawn from 32 bits")
		}
		return err
	})
	f.StringVar(&s.checkpoints, "checkpoints", "", "keep checkpoints in a new folder under this S3 `URL`")
	f.Func("backend", "hashstore or pebble (default hashstore)", func(name string) error {
		for _, b := range []statebackend.Backend{hashstore.New(), pebble.New()} {
			if b.Name() == name {
				s.backend = b
				return nil
			}
		}
		return errors.New("there is no such backend on disk")
	})
	f.Func("state-memory", "the backend's budget, as a `size` (default 128MiB)", func(text string) error {
		n, err := humanize.ParseBytes(text)
		s.stateMemory = int64(n)
		return err
	})
	return f
}

// check refuses values out of range, and flags that would have no effect.
func (s settings) check(given *flag.FlagSet, taken string) (err error) {
	if s.parallelism <= 0 || s.runs <= 0 || s.kills <= 0 || s.interval <= 0 || s.stateMemory <= 0 {
		return errors.New("-interval, -kills, -parallelism, -runs and -state-memory must be positive")
	}
	given.Visit(func(f *flag.Flag) {
		if !slices.Contains(strings.Fields(taken), f.Name) {
			err = fmt.Errorf("%s does not take -%s", s.name, f.Name)
		}
	})
	return err
}

func parseSize(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n <= 0 {
		return 0, fmt.Errorf("%q is not a positive integer", text)
	}
	return n, nil
}
