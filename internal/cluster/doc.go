// Package cluster groups what runs a job's tasks in other processes than its scheduler: remote
// workers, the transport between them, and the commands of a leader and a worker (role).
//
// They may import package weir, and every folder of internal but testing.
package cluster
