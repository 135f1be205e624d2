// Package execution groups what runs an ExecutionGraph: the scheduler, and the parts that it
// composes. The graph itself is in the public package of this name.
//
// They may import task, state, checkpoint, keygroup, codec and base.
package execution
