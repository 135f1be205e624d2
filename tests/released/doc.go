// Package released holds weir to what its releases have promised: their checkpoints and
// savepoints open, whole, and the module installs.
//
// Each folder testdata/vN was written once, by the first release with format version N,
// and is never changed. The job here may gain operators, but those that it has must stay.
package released
