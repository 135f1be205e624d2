// Package chaos runs random jobs under seeded faults, and compares what they commit
// with a sequential model.
package chaos
