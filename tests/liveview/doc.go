// Package liveview runs examples/liveview as a process on a real PostgreSQL, kills and rescales it under
// concurrent writers, and checks all that a reader of its views has seen.
//
// The flag -kills sets the number of kills, and -seed picks other writes and moments.
package liveview
