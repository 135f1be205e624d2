// Package faults tests that whole jobs keep their guarantee when tasks, sinks
// and storage fail. Most run under testing/synctest, so their sleeps take no
// time, and end only when the job has nothing left to do before that moment.
package faults
