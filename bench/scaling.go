package main

import "slices"

// A contrast is count-mem with one setting changed, against the usual one.
type contrast struct {
	Workload string  `json:"workload"`
	Events   int64   `json:"events"`
	Usual    int64   `json:"usual_events_per_second"`
	Changed  int64   `json:"changed_events_per_second"`
	Ratio    float64 `json:"ratio"` // the median over pairs, of changed to usual
	Lowest   float64 `json:"lowest_ratio"`
	Highest  float64 `json:"highest_ratio"`
	CPURatio float64 `json:"cpu_ratio"`
	// Checkpoints is the fewest in any changed run.
	Checkpoints int `json:"checkpoints"`
	// Queries is the lowest rate of answers in any changed run.
	Queries int64 `json:"queries_per_second,omitzero"`
}

func contrasted(usual, changed settings, workload string, elapsed func(report) float64) (any, error) {
	c := contrast{Workload: usual.name, Events: usual.size}
	usual.name = "count-mem"
	changed.name = workload
	var before, after, ratios, cpu []float64
	var checkpoints []int
	var queries []int64
	err := alternate(usual.runs, usual.inChild, changed.inChild, func(a, b report) error {
		before = append(before, elapsed(a))
		after = append(after, elapsed(b))
		ratios = append(ratios, elapsed(a)/elapsed(b))
		cpu = append(cpu, b.CPUSeconds/a.CPUSeconds)
		checkpoints = append(checkpoints, b.Checkpoints)
		queries = append(queries, b.Queries)
		return nil
	})
	if err != nil {
		return nil, err
	}
	c.Usual = int64(float64(c.Events) / median(before))
	c.Changed = int64(float64(c.Events) / median(after))
	c.Ratio = round(median(ratios), 3)
	c.Lowest = round(slices.Min(ratios), 3)
	c.Highest = round(slices.Max(ratios), 3)
	c.CPURatio = round(median(cpu), 3)
	c.Checkpoints = slices.Min(checkpoints)
	c.Queries = slices.Min(queries)
	return c, nil
}

// checkpointCost stops its clock at the last row, since a job without periodic
// checkpoints still takes a final one.
func checkpointCost(s settings) (any, error) {
	none := s
	none.interval = never
	return contrasted(none, s, "count-mem", func(r report) float64 { return r.SecondsToLastRow })
}

func oversubscribed(s settings) (any, error) {
	wide := s
	wide.parallelism = 64
	return contrasted(s, wide, "count-mem", func(r report) float64 { return r.Seconds })
}

// A growth holds the figures at some number of keys, events, timers or windows, and at ten times
// that number.
type growth struct {
	Count         [2]int64   `json:"count"`
	NanosPerEvent [2]float64 `json:"ns_per_event"`
	CPUPerEvent   [2]float64 `json:"cpu_ns_per_event"`
	PeakRSS       [2]int64   `json:"peak_rss_mib"`
}

func scaling(s settings) (any, error) {
	line := map[string]any{"workload": s.name}
	few := max(1, s.size/40)
	for thing, workload := range map[string]string{"keys": "count-mem", "events": "count-mem", "timers": "timers", "windows": "windows"} {
		var g growth
		for i, factor := range []int64{1, 10} {
			run := s
			run.name, run.keys = workload, few*factor
			g.Count[i] = run.keys
			if thing == "events" {
				run.size, run.keys = s.size*factor, few
				g.Count[i] = run.size
			}
			r, err := run.inChild()
			if err != nil {
				return nil, err
			}
			perEvent := 1e9 / float64(r.Events)
			g.NanosPerEvent[i] = round(r.Seconds*perEvent, 1)
			g.CPUPerEvent[i] = round(r.CPUSeconds*perEvent, 1)
			g.PeakRSS[i] = r.PeakRSS
		}
		line[thing] = g
	}
	return line, nil
}
