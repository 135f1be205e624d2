// Package weir runs stateful stream processing jobs inside a Go program, with
// Apache Flink's model. After any crash a job resumes from its last checkpoint,
// and its committed output is that of a run without faults.
//
// A [Job] starts with [From] and ends with [To]. In between, [Map], [FlatMap],
// [Filter] and [Transform] take one record at a time. [KeyBy] groups a
// stream, for [Process], which keeps state and timers for each key, and for
// windows such as [KeyedStream.Tumbling].
//
// # Functions
//
// Each operator runs as one or more subtasks, side by side. A plain function,
// such as the one given to Map, is shared by all of them. A constructor, such as
// the one given to Process, is called once for each, and what it returns is only
// ever used by one goroutine, so it needs no locks.
//
// An error or a panic in a function fails the task, and the job restarts from
// its last checkpoint as [Config.Restart] allows. [DeadLetters] sets the record
// aside instead.
//
// # Who owns a record
//
// Records are passed on without copies, and several operators may see the same
// one at the same time. So once a value has been emitted, nobody may change what
// it points to: not the sender, who may still hold it in state, and not a
// receiver. Values without pointers, slices or maps need no care.
//
// # Time
//
// Timestamps, watermarks and timers are kept in whole milliseconds, and come
// back in UTC.
package weir
