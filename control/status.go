package control

import (
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/control/api"
)

func statusOf(job *weir.Handle) api.Status {
	s := job.Status()
	out := api.Status{
		Job: s.Job, ID: s.ID, State: string(s.State), Restarts: s.Restarts, Error: errorText(s.Err),
		Resumed: idText(s.Resumed), Latest: idText(s.Checkpoints.Latest.ID),
		Operators: []api.Operator{}, Tasks: []api.Task{}, Failures: []api.Failure{}, Stuck: []api.Stuck{}, Diagnosis: []api.Finding{},
	}
	for _, op := range s.Operators {
		out.Operators = append(out.Operators, api.Operator(op))
	}
	for _, a := range s.Attempts {
		out.Tasks = append(out.Tasks, api.Task{Vertex: a.Vertex, Subtask: a.Subtask, Attempt: a.Number, State: string(a.State), Worker: a.Worker, Slot: a.Slot})
	}
	for _, f := range s.Failures {
		out.Failures = append(out.Failures, api.Failure{Time: f.Time.UTC(), Error: f.Err.Error(), Tasks: f.Tasks})
	}
	for _, f := range job.Diagnose() {
		finding := api.Finding{Trouble: string(f.Trouble), Text: f.Text, Operator: f.Operator, Subtask: f.Subtask, Split: f.Split}
		if f.Sender != "" {
			finding.Channel = &api.Channel{Operator: f.Sender, Subtask: f.SenderSubtask}
		}
		out.Diagnosis = append(out.Diagnosis, finding)
	}
	for _, stuck := range s.Stuck {
		stuck.Since = stuck.Since.UTC()
		out.Stuck = append(out.Stuck, api.Stuck(stuck))
	}
	return out
}

func checkpointsOf(s checkpoint.Stats) api.Checkpoints {
	out := api.Checkpoints{Completed: s.Completed, Failed: s.Failed, History: []api.Checkpoint{}}
	for _, r := range s.History {
		out.History = append(out.History, checkpointOf(r))
	}
	return out
}

func checkpointOf(r checkpoint.Report) api.Checkpoint {
	return api.Checkpoint{
		ID: r.ID.String(), Started: r.Started.UTC(), Millis: r.Duration.Milliseconds(), Pause: millis(r.Pause()),
		Bytes: r.Size, Uploaded: r.Uploaded, InFlight: r.InFlight, Transactions: r.Transactions, Error: errorText(r.Err),
	}
}

func phasesOf(s checkpoint.Stats, id string) (api.Phases, bool) {
	i := slices.IndexFunc(s.History, func(r checkpoint.Report) bool { return r.ID.String() == id })
	if i < 0 {
		return api.Phases{}, false
	}
	r := s.History[i]
	out := api.Phases{Checkpoint: checkpointOf(r), Acknowledged: millis(r.Acknowledged), Commit: millis(r.Commit), Tasks: []api.TaskPhases{}}
	for _, t := range r.Tasks {
		out.Tasks = append(out.Tasks, api.TaskPhases{
			Vertex: t.Vertex, Subtask: t.Subtask,
			Delay: millis(t.Delay), Alignment: millis(t.Alignment), Snapshot: millis(t.Snapshot), Upload: millis(t.Upload),
		})
	}
	return out, true
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func idText(id checkpoint.ID) string {
	if id.IsZero() {
		return ""
	}
	return id.String()
}
