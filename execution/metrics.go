package execution

import "time"

// Metrics are what a job's tasks have measured. They count from the start of each task's
// attempt, so records that are processed again count again; [Status] has exact totals,
// and the figures of checkpoints and restarts.
type Metrics struct {
	Time time.Time
	// Graph is the one that runs now.
	Graph *Graph
	// Tasks are in the order of its vertices.
	Tasks []TaskMetrics
}

// TaskMetrics are those of one subtask of a chain.
type TaskMetrics struct {
	// Vertex is the name of the chain.
	Vertex  string
	Subtask int
	// Attempt is zero for a task that has not started.
	Attempt int
	Total   Times[time.Duration]
	// Recent gives shares, from 0 to 1, of about the last three seconds. In those, Rate
	// records came to the task each second.
	Recent Times[float64]
	Rate   float64
	// Operators are in the order of the chain.
	Operators []OperatorMetrics
}

// Times divide the time of a task. It is busy also while it waits for its own async calls,
// idle without input, and blocked while what comes after it cannot take more.
type Times[T time.Duration | float64] struct{ Busy, Idle, Blocked T }

// OperatorMetrics are those of one subtask of an operator.
type OperatorMetrics struct {
	Name string
	// In counts the records that it has taken, or a source has read. Out counts a record
	// once for each operator or subtask that it was passed to.
	In, Out           int64
	Late, DeadLetters int64
	// Busy is its share, from 0 to 1, of the task's recent busy time. It is sampled.
	Busy float64
	// Watermark is that of its input, and WatermarkLag how far that is behind the wall clock.
	// Both are zero before time has begun, and after it has ended.
	Watermark    time.Time
	WatermarkLag time.Duration
	// Keyed says that it has keyed state, which the next five are about.
	Keyed bool
	// StateMemory estimates the bytes of the state that is cached, or with the memory backend
	// of all but maps. StateStored is its size in the task's last checkpoint.
	StateMemory, StateStored int64
	// StateDownloading is about how many bytes of its restored state are still only in the checkpoint.
	// Records that need those wait for the storage.
	StateDownloading int64
	// CacheMisses are the records and timers for which a backend on disk was read, and
	// CacheHits the others.
	CacheHits, CacheMisses int64
	// Unread is the number of records that a source has yet to read, if its readers tell.
	Unread *int64
	// Custom are the operator's own metrics, in the order in which it declares them.
	Custom []CustomMetric
}

// A CustomMetric is one that an operator has declared.
type CustomMetric struct {
	Name string
	// Kind is "counter", "gauge" or "histogram".
	Kind string
	// Value is for a histogram the sum of what it has observed.
	Value float64
	// Counts has, for each of a histogram's Bounds, the observations up to it and above the
	// one before, and then those above all.
	Bounds []float64
	Counts []uint64
}
