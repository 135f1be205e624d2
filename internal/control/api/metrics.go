package api

import "time"

// Metrics is the answer to a GET of MetricsPath. Operators are summed over their
// subtasks, so that it grows with the number of tasks alone.
type Metrics struct {
	Time   time.Time `json:"time"`
	Chains []Chain   `json:"chains"`
}

// Chain is a vertex of the job graph.
type Chain struct {
	Name      string            `json:"name"`
	Subtasks  []SubtaskMetrics  `json:"subtasks"`
	Operators []OperatorMetrics `json:"operators"`
}

// SubtaskMetrics says how a subtask has spent the last few seconds, and its records per second in that time.
type SubtaskMetrics struct {
	Attempt int     `json:"attempt"`
	Busy    float64 `json:"busy"`
	Idle    float64 `json:"idle"`
	Blocked float64 `json:"blocked"`
	Rate    float64 `json:"rate"`
}

// OperatorMetrics counts from the start of each subtask's attempt.
type OperatorMetrics struct {
	Name        string `json:"name"`
	In          int64  `json:"in"`
	Out         int64  `json:"out"`
	Late        int64  `json:"late,omitzero"`
	DeadLetters int64  `json:"dead_letters,omitzero"`
	// Busy is the largest share of its recent time that any subtask has spent in it.
	Busy float64 `json:"busy"`
	// Watermark is the lowest among the subtasks that have one, in milliseconds since 1970.
	Watermark        *int64   `json:"watermark,omitzero"`
	StateMemory      int64    `json:"state_memory_bytes,omitzero"`
	StateStored      int64    `json:"state_stored_bytes,omitzero"`
	StateDownloading int64    `json:"state_downloading_bytes,omitzero"`
	CacheHits        int64    `json:"cache_hits,omitzero"`
	CacheMisses      int64    `json:"cache_misses,omitzero"`
	Unread           *int64   `json:"unread,omitzero"`
	Custom           []Custom `json:"custom,omitzero"`
}

// Custom is an operator's own metric. Its value is nil unless it is finite. That of a
// histogram is the sum of Count observations.
type Custom struct {
	Name  string   `json:"name"`
	Kind  string   `json:"kind"`
	Value *float64 `json:"value"`
	Count uint64   `json:"count,omitzero"`
}
