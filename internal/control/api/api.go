// Package api holds the routes and bodies of the control API, and its client.
package api

import (
	"encoding/json"
	"time"
)

// These are the routes of the control API.
const (
	StatusPath      = "/v1/status"
	CheckpointsPath = "/v1/checkpoints"
	PlanPath        = "/v1/plan"
	MetricsPath     = "/v1/metrics"
	StatesPath      = "/v1/states"
	SavepointsPath  = "/v1/savepoints"
	CancelPath      = "/v1/cancel"
	RescalePath     = "/v1/rescale"
	QueryPath       = "/v1/query"
	PrometheusPath  = "/metrics"
	HealthPath      = "/healthz"
	ReadyPath       = "/readyz"
)

// Status is the answer to a GET of StatusPath, and to a cancel or a rescale.
type Status struct {
	Job       string     `json:"job"`
	ID        string     `json:"id,omitzero"`
	State     string     `json:"state"`
	Restarts  int        `json:"restarts"`
	Error     string     `json:"error,omitzero"`
	Resumed   string     `json:"resumed,omitzero"`
	Latest    string     `json:"latest_checkpoint,omitzero"`
	Operators []Operator `json:"operators"`
	Tasks     []Task     `json:"tasks"`
	Failures  []Failure  `json:"failures"`
	Stuck     []Stuck    `json:"stuck"`
	Diagnosis []Finding  `json:"diagnosis"`
}

// Finding is something that holds the job back. Its subtask is -1 if no single one does.
type Finding struct {
	Trouble  string   `json:"trouble"`
	Text     string   `json:"text"`
	Operator string   `json:"operator,omitzero"`
	Subtask  int      `json:"subtask"`
	Split    string   `json:"split,omitzero"`
	Channel  *Channel `json:"channel,omitzero"`
}

// Channel names the sender of the barrier that a checkpoint waits for.
type Channel struct {
	Operator string `json:"operator"`
	Subtask  int    `json:"subtask"`
}

// Failure is an incident that was followed by a restart.
type Failure struct {
	Time  time.Time `json:"time"`
	Error string    `json:"error"`
	Tasks int       `json:"tasks"`
}

// Stuck is a call that does not return. Its subtask is -1 outside the tasks.
type Stuck struct {
	Operator string    `json:"operator"`
	Subtask  int       `json:"subtask"`
	Since    time.Time `json:"since"`
	Stack    string    `json:"stack"`
}

// Operator counts an operator's records.
type Operator struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Read        int64  `json:"read"`
	Written     int64  `json:"written"`
	Late        int64  `json:"late"`
	DeadLetters int64  `json:"dead_letters"`
	Future      int64  `json:"future"`
}

// Task is the current attempt at one subtask.
type Task struct {
	Vertex  string `json:"vertex"`
	Subtask int    `json:"subtask"`
	Attempt int    `json:"attempt"`
	State   string `json:"state"`
	Worker  string `json:"worker"`
	Slot    int    `json:"slot"`
}

// Checkpoints is the answer to a GET of CheckpointsPath.
type Checkpoints struct {
	Completed int          `json:"completed"`
	Failed    int          `json:"failed"`
	History   []Checkpoint `json:"history"`
}

// Checkpoint describes a checkpoint that has completed or failed.
type Checkpoint struct {
	ID           string    `json:"id"`
	Started      time.Time `json:"started"`
	Millis       int64     `json:"duration_ms"`
	Pause        float64   `json:"pause_ms"`
	Bytes        int64     `json:"bytes"`
	Uploaded     int64     `json:"uploaded_bytes"`
	InFlight     int       `json:"in_flight_records"`
	Transactions int       `json:"transactions"`
	Error        string    `json:"error,omitzero"`
}

// Phases is the answer to a GET of CheckpointsPath/ID. Times are in milliseconds.
type Phases struct {
	Checkpoint
	Acknowledged float64      `json:"acknowledged_ms"`
	Commit       float64      `json:"commit_ms"`
	Tasks        []TaskPhases `json:"tasks"`
}

// TaskPhases divide the time that one subtask took over a checkpoint.
type TaskPhases struct {
	Vertex    string  `json:"vertex"`
	Subtask   int     `json:"subtask"`
	Delay     float64 `json:"delay_ms"`
	Alignment float64 `json:"alignment_ms"`
	Snapshot  float64 `json:"snapshot_ms"`
	Upload    float64 `json:"upload_ms"`
}

// SavepointRequest is the body of a POST to SavepointsPath. It has no path: a
// caller has no say in where the job writes.
type SavepointRequest struct {
	Stop  bool `json:"stop"`
	Drain bool `json:"drain"`
}

// Outcome is the answer to a SavepointRequest, and the body of every error. It has
// both fields if the savepoint is whole but its output is not yet committed.
type Outcome struct {
	Path  string `json:"path,omitzero"`
	Error string `json:"error,omitzero"`
}

// RescaleRequest is the body of a POST to RescalePath.
type RescaleRequest struct {
	Parallelism int `json:"parallelism"`
}

// States is the answer to a GET of StatesPath.
type States struct {
	Queryable []State `json:"queryable"`
}

// State names a state of an operator.
type State struct {
	Operator string `json:"operator"`
	State    string `json:"state"`
}

// QueryRequest is the body of a POST to QueryPath. Key is the key's JSON as a string, or a
// string key as it is.
type QueryRequest struct {
	Operator string `json:"operator"`
	State    string `json:"state"`
	Key      string `json:"key"`
}

// Answer is the answer to a QueryRequest.
type Answer struct {
	Found bool            `json:"found"`
	Value json.RawMessage `json:"value"`
	// AheadOf is the newest complete checkpoint, which the value may be ahead of.
	AheadOf string `json:"may_be_ahead_of_checkpoint"`
}
