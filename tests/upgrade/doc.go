// Package upgrade tests that state comes through changes of a job's code, and
// through dumps and edits of its savepoints. Jobs run under testing/synctest.
package upgrade
