// Package state tests keyed and operator state through the public API: on both
// backends, and across checkpoints, crashes and rescales.
package state
