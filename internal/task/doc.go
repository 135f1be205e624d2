// Package task groups what runs in and between tasks: the worker with its task loop, operators,
// windows, watermarks, the exchange and shuffle of records, and the messages to and from the
// scheduler. A task knows nothing else of the scheduler.
//
// They may import state, checkpoint, keygroup, codec and base.
package task
