package checkpoint

import "errors"

// ErrTimeout is why a checkpoint failed that took longer than [Config.Timeout].
var ErrTimeout = errors.New("timed out")

// ErrAbandoned is why a checkpoint failed that was under way when tasks ended.
var ErrAbandoned = errors.New("abandoned")

// ErrFenced says that another instance of the job has taken over the
// checkpoint folder.
var ErrFenced = errors.New("another instance has taken over the checkpoints")
