package execution

import "errors"

var (
	// ErrEnded is the answer to a request that the job ended too soon for.
	ErrEnded = errors.New("the job has ended")
	// ErrRefused marks a request that the job does not allow. It has no effect.
	ErrRefused = errors.New("refused")
	// ErrNoSlots marks a job that does not fit into its workers' slots.
	ErrNoSlots = errors.New("the job does not fit its workers")
)
