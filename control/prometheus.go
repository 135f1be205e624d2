package control

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/execution"
)

// Collector returns a job's metrics for a registry of the host's. docs/observing.md lists
// them. Jobs can share a registry if they differ in their name or [weir.Config.ID].
//
// It describes no metrics beforehand, since a rescale changes them, so a registry cannot
// unregister it. Wrap it if jobs come and go.
func Collector(job *weir.Handle) prometheus.Collector { return collector{job} }

type collector struct{ job *weir.Handle }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	status, metrics := c.job.Status(), c.job.Metrics()
	// Prometheus itself sets a label named job.
	job := series{out, map[string]*prometheus.Desc{}, []string{"weir_job", "weir_job_id"}, []string{status.Job, status.ID}}
	job.status(status, metrics.Time)
	for _, t := range metrics.Tasks {
		subtask := job.with("subtask", strconv.Itoa(t.Subtask))
		task := subtask.with("task", t.Operators[0].Name)
		for activity, d := range map[string]time.Duration{"busy": t.Total.Busy, "idle": t.Total.Idle, "blocked": t.Total.Blocked} {
			task.with("activity", activity).counter("task_seconds_total", "Time of a task, which is named after its first operator.", d.Seconds())
		}
		for _, op := range t.Operators {
			subtask.with("operator", op.Name).operator(op)
		}
	}
}

// A series sends metrics under a set of labels.
type series struct {
	out           chan<- prometheus.Metric
	descs         map[string]*prometheus.Desc
	names, values []string
}

func (s series) with(name, value string) series {
	s.names = append(slices.Clip(s.names), name)
	s.values = append(slices.Clip(s.values), value)
	return s
}

func (s series) desc(name, help string) (*prometheus.Desc, []string) {
	if s.descs[name] == nil {
		s.descs[name] = prometheus.NewDesc("weir_"+name, help, s.names, nil)
	}
	values := make([]string, len(s.values))
	for i, v := range s.values {
		values[i] = strings.ToValidUTF8(v, "\uFFFD")
	}
	return s.descs[name], values
}

func (s series) send(kind prometheus.ValueType, name, help string, v float64) {
	desc, values := s.desc(name, help)
	s.out <- prometheus.MustNewConstMetric(desc, kind, v, values...)
}

func (s series) counter(name, help string, v float64) { s.send(prometheus.CounterValue, name, help, v) }
func (s series) gauge(name, help string, v float64)   { s.send(prometheus.GaugeValue, name, help, v) }

func (s series) status(status execution.Status, now time.Time) {
	for _, state := range []execution.State{execution.Standby, execution.Starting, execution.Running, execution.Restarting,
		execution.Stopping, execution.Finished, execution.Stopped, execution.Failed} {
		current := 0.0
		if state == status.State {
			current = 1
		}
		s.with("state", string(state)).gauge("job_state", "1 for the state that the job is in.", current)
	}
	s.counter("restarts_total", "Restarts after failures.", float64(status.Restarts))
	s.gauge("stuck_calls", "Calls that have not returned in the time that Config.StuckAfter allows.", float64(len(status.Stuck)))

	stats := status.Checkpoints
	s.counter("checkpoints_completed_total", "Checkpoints that have completed.", float64(stats.Completed))
	for _, reason := range []checkpoint.Reason{checkpoint.TimedOut, checkpoint.Abandoned, checkpoint.NotStored} {
		s.with("reason", string(reason)).counter("checkpoints_failed_total", "Checkpoints that have failed.", float64(stats.FailedBy[reason]))
	}
	last := stats.Latest
	if last.ID.IsZero() {
		return
	}
	s.gauge("last_checkpoint_timestamp_seconds", "When the newest complete checkpoint began.", float64(last.Started.UnixMilli())/1000)
	s.gauge("last_checkpoint_age_seconds", "Time since the newest complete checkpoint began.", now.Sub(last.Started).Seconds())
	s.gauge("last_checkpoint_duration_seconds", "Time that the newest complete checkpoint took.", last.Duration.Seconds())
	s.gauge("last_checkpoint_pause_seconds", "The longest that a task stood still for the newest complete checkpoint.", last.Pause().Seconds())
	s.gauge("last_checkpoint_size_bytes", "Keyed state, queued records and artifacts in the newest complete checkpoint.", float64(last.Size))
	s.gauge("last_checkpoint_uploaded_bytes", "Bytes of the newest complete checkpoint that no earlier one had.", float64(last.Uploaded))
	phases := map[string]time.Duration{"metadata": last.Duration - last.Acknowledged, "commit": last.Commit}
	for _, t := range last.Tasks {
		for phase, d := range map[string]time.Duration{"delay": t.Delay, "alignment": t.Alignment, "snapshot": t.Snapshot, "upload": t.Upload} {
			phases[phase] = max(phases[phase], d)
		}
	}
	for phase, d := range phases {
		s.with("phase", phase).gauge("last_checkpoint_phase_seconds", "The longest that any task took over a phase of the newest complete checkpoint.", d.Seconds())
	}
}

func (s series) operator(op execution.OperatorMetrics) {
	s.counter("records_in_total", "Records that an operator has taken, or a source has read.", float64(op.In))
	s.counter("records_out_total", "Records that an operator has passed on, once for each receiver.", float64(op.Out))
	s.counter("late_records_total", "Records that came after their window had closed.", float64(op.Late))
	s.counter("dead_letters_total", "Records that were set aside after an error.", float64(op.DeadLetters))
	s.gauge("operator_busy_ratio", "An operator's sampled share of its task's recent busy time.", op.Busy)
	if !op.Watermark.IsZero() {
		s.gauge("watermark_timestamp_seconds", "The watermark of an operator's input.", float64(op.Watermark.UnixMilli())/1000)
		s.gauge("watermark_lag_seconds", "How far an operator's watermark is behind the wall clock.", op.WatermarkLag.Seconds())
	}
	if op.Unread != nil {
		s.gauge("source_unread_records", "Records that a source has yet to read.", float64(*op.Unread))
	}
	if op.Keyed {
		s.gauge("state_memory_bytes", "An estimate of the keyed state that is cached.", float64(op.StateMemory))
		s.gauge("state_stored_bytes", "The keyed state in the last checkpoint.", float64(op.StateStored))
		s.gauge("state_downloading_bytes", "Restored state that has yet to reach the local disk.", float64(op.StateDownloading))
		s.counter("state_cache_hits_total", "Records and timers for which a backend on disk was not read.", float64(op.CacheHits))
		s.counter("state_cache_misses_total", "Records and timers for which a backend on disk was read.", float64(op.CacheMisses))
	}
	for _, m := range op.Custom {
		s.custom(m)
	}
}

func (s series) custom(m execution.CustomMetric) {
	const help = "Declared by the job."
	switch name := "user_" + m.Name; m.Kind {
	case "counter":
		s.counter(strings.TrimSuffix(name, "_total")+"_total", help, m.Value)
	case "gauge":
		s.gauge(name, help, m.Value)
	default:
		buckets, count := map[float64]uint64{}, uint64(0)
		for i, n := range m.Counts {
			count += n
			if i < len(m.Bounds) {
				buckets[m.Bounds[i]] = count
			}
		}
		desc, values := s.desc(name, help)
		s.out <- prometheus.MustNewConstHistogram(desc, count, m.Value, buckets, values...)
	}
}
