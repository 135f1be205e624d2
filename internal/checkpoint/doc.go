// Package checkpoint groups what keeps checkpoints in storage: their format (snapshot), the folder
// with its epochs and clean-up (store), savepoints (archive), artifacts (blob), and the choice and
// conversion of the state that a job starts from (restore). The state machine that decides when to
// take one is the public checkpoint.Coordinator.
//
// They may import keygroup, codec and base.
package checkpoint
