// Package graph describes a job as plain data, in two forms.
//
// A [StreamGraph] is the job as written: one node per operator, and one edge
// per stream between two of them. [StreamGraph.JobGraph] turns it into a
// [JobGraph], the job as it runs: operators that can call each other directly
// are chained into one [Vertex], and each edge left over gets a [DataSet]
// through which records are exchanged.
//
// An edge is chained if all of these hold:
//
//   - it is a pipelined [Forward] edge, and the only one into its target;
//   - both ends are in the same slot sharing group, and not in different
//     co-location groups;
//   - neither end disables chaining, and the job does not, unless the target has [AlwaysChain];
//   - the target does not start a new chain.
//
// Side outputs chain like any other, so a chain may branch.
package graph
