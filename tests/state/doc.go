// Package state tests keyed and operator state through the public API: on each
// backend, and across checkpoints, crashes and rescales.
package state
