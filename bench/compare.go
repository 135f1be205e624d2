package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// contests are what compare runs. The events of a throughput workload should
// last the faster side three checkpoints.
var contests = append(nexmarkContests(), []contest{
	{"chain", 400_000_000, speed},
	{"count-mem", 64_000_000, speed},
	{"count-disk", 48_000_000, speed},
	{"big-disk", 8_000_000, speed},
	{"tumble", 56_000_000, speed},
	{"tumble-disk", 36_000_000, speed},
	{"slide", 40_000_000, speed},
	{"session", 22_000_000, speed},
	{"join", 14_000_000, speed},
	{"wordcount", 5_000_000, speed},
	{"recover-mem", 24_000_000, recoveryTime},
	{"recover-disk", 3_000_000, recoveryTime},
	{"backpressure-aligned", 400_000, checkpointTime},
	{"backpressure-debloated", 400_000, checkpointTime},
	{"backpressure-unaligned", 400_000, checkpointTime},
	{"startup", 1, startupTime},
}...)

// onFlink names the workloads that Flink runs better in another form.
var onFlink = map[string]string{"slide": "slide-panes"}

type contest struct {
	name   string
	events int64
	figure figure
}

// A figure is the field of a line by which a contest is judged.
type figure int

const (
	speed figure = iota
	recoveryTime
	checkpointTime
	startupTime
)

// of returns the figure of a run, or zero if the run has none.
func (f figure) of(r report) float64 {
	switch f {
	case speed:
		return float64(r.EventsPerSecond)
	case recoveryTime:
		return r.Recover
	case checkpointTime:
		return *cmp.Or(r.CheckpointMedian, new(0.0))
	default:
		return r.Startup
	}
}

// ratio is above 1 if weir is ahead.
func (f figure) ratio(weir, flink float64) float64 {
	if f == speed {
		return weir / flink
	}
	return flink / weir
}

func (f figure) format(x float64) string {
	if f == speed {
		x, prefix := humanize.ComputeSI(x)
		return fmt.Sprintf("%.3g %s/s", x, prefix)
	}
	return humanize.FtoaWithDigits(x, 1) + " ms"
}

// answersTo reports whether a name is the contest's own, on either side, or that of its group.
func (c contest) answersTo(name string) bool {
	switch {
	case name == "nexmark" || name == "nexmark-disk":
		return strings.HasPrefix(c.name, "nexmark") && strings.HasSuffix(c.name, "-disk") == (name == "nexmark-disk")
	case families[name] != nil:
		return strings.HasPrefix(c.name, name)
	}
	return name == c.name || name == cmp.Or(onFlink[c.name], c.name)
}

// choose returns the contests that the arguments name; without any, all.
func choose(args []string) (chosen []contest, err error) {
	if len(args) == 0 {
		return contests, nil
	}
	for _, arg := range args {
		name, events, sized := strings.Cut(arg, "=")
		before := len(chosen)
		for _, c := range contests {
			if !c.answersTo(name) {
				continue
			}
			if sized {
				c.events, err = parseSize(events)
				if err != nil {
					return nil, err
				}
			}
			chosen = append(chosen, c)
		}
		if len(chosen) == before {
			return nil, fmt.Errorf("%q is not a workload of flink/WORKLOADS.md or flink/NEXMARK.md", name)
		}
	}
	return chosen, nil
}

func compare(args []string, runs int, out io.Writer) error {
	chosen, err := choose(args)
	if err != nil {
		return err
	}
	root, err := moduleDir()
	if err != nil {
		return err
	}
	script := filepath.Join(root, "bench", "flink", "run")
	var outcomes []outcome
	for _, c := range chosen {
		weir := func() (report, error) { return child(c.name, c.events) }
		flink := func() (report, error) { return launch(script, cmp.Or(onFlink[c.name], c.name), c.events) }
		var o outcome
		o, err = c.hold(runs, weir, flink, os.Stderr)
		if err != nil {
			break // what has been measured is still worth a table
		}
		outcomes = append(outcomes, o)
	}
	if len(outcomes) > 0 {
		fmt.Fprint(out, table(outcomes))
	}
	return err
}

// An outcome has the figures of each pair of runs.
type outcome struct {
	contest
	weir, flink, ratios []float64
	notes               []string
}

func (c contest) hold(runs int, weir, flink side, progress io.Writer) (outcome, error) {
	o := outcome{contest: c}
	err := alternate(runs, weir, flink, func(w, f report) error {
		x, y := c.figure.of(w), c.figure.of(f)
		if x == 0 || y == 0 {
			return fmt.Errorf("%s: a run was too short to give a figure; raise its events", c.name)
		}
		ratio := c.figure.ratio(x, y)
		o.weir = append(o.weir, x)
		o.flink = append(o.flink, y)
		o.ratios = append(o.ratios, ratio)
		notes := slices.Concat(c.caveats("weir", w), c.caveats("Flink", f))
		o.notes = slices.Compact(slices.Sorted(slices.Values(append(o.notes, notes...))))
		fmt.Fprintf(progress, "%s: weir %s (%d checkpoints, %.1f CPU s in %.1f s), Flink %s (%d, %.1f in %.1f), ratio %.2f\n", c.name,
			c.figure.format(x), w.Checkpoints, w.CPUSeconds, w.Seconds, c.figure.format(y), f.Checkpoints, f.CPUSeconds, f.Seconds, ratio)
		for _, note := range notes {
			fmt.Fprintf(progress, "%s: %s\n", c.name, note)
		}
		return nil
	})
	return o, err
}

func (c contest) caveats(who string, r report) (notes []string) {
	if (c.figure == speed || c.figure == checkpointTime) && r.Checkpoints < 3 {
		notes = append(notes, who+" had fewer than three checkpoints")
	}
	if strings.HasPrefix(c.name, "nexmark") && r.BarrierGap > milliseconds(maxMerging) {
		notes = append(notes, fmt.Sprint(who, " went for over ", maxMerging, " without a barrier"))
	}
	if r.SourceWaited {
		notes = append(notes, who+"'s source waited for the failure")
	}
	return notes
}

func table(outcomes []outcome) string {
	var b strings.Builder
	b.WriteString("| Workload | Events | Pairs | Flink | weir | Ratio | Range |\n| --- | ---: | ---: | ---: | ---: | ---: | --- |\n")
	var logs, n float64
	var notes string
	for _, o := range outcomes {
		weir, flink := median(o.weir), median(o.flink)
		ratio := o.figure.ratio(weir, flink)
		fmt.Fprintf(&b, "| `%s` | %s | %d | %s | %s | %.1f | %.1f to %.1f |\n", o.name, strings.TrimSpace(humanize.SI(float64(o.events), "")),
			len(o.ratios), o.figure.format(flink), o.figure.format(weir), ratio, slices.Min(o.ratios), slices.Max(o.ratios))
		if o.figure == speed {
			logs += math.Log(ratio)
			n++
		}
		for _, note := range o.notes {
			notes += fmt.Sprintf("\nIn `%s`, %s.\n", o.name, note)
		}
	}
	if n > 0 {
		fmt.Fprintf(&b, "\nGeometric mean of the throughput ratios (%.0f): %.1f\n", n, math.Exp(logs/n))
	}
	return b.String() + notes
}
