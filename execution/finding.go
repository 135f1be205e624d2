package execution

// A Trouble is a kind of [Finding].
type Trouble string

// The troubles.
const (
	// Bottleneck is an operator that sets the job's pace.
	Bottleneck Trouble = "bottleneck"
	// HeldWatermark is a split that keeps event time behind that of the others.
	HeldWatermark Trouble = "watermark"
	// QuietInput is a source without traffic, for which windows or timers wait.
	QuietInput Trouble = "quiet"
	// SlowCheckpoint is what the checkpoint under way waits for.
	SlowCheckpoint Trouble = "checkpoint"
	// Skew is a subtask that gets far more records than its siblings.
	Skew Trouble = "skew"
	// StuckCall is a call that does not return.
	StuckCall Trouble = "stuck"
)

// A Finding names one thing that holds a job back.
type Finding struct {
	Trouble Trouble
	// Text says it all, in a sentence or two.
	Text string
	// Operator is empty if none is to blame. Subtask counts from zero, and is -1 if no single
	// one is.
	Operator string
	Subtask  int
	// Split is set for a held watermark, if a split holds it.
	Split string
	// Sender and SenderSubtask name the channel that a checkpoint waits for, if it does.
	Sender        string
	SenderSubtask int
}
