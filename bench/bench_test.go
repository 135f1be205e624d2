package main

import "testing"

// The expected values come from plain loops over the definitions of the
// workloads, and Flink prints the same.
func TestChecksums(t *testing.T) {
	for _, c := range []struct {
		workloads []string
		rows      uint64
		checksum  string
	}{
		{[]string{"chain"}, 37592, "dd8aebfd0de305e4"},
		{[]string{"count-mem", "count-disk"}, 50000, "8f6623a49fe8a7e9"},
		{[]string{"tumble", "tumble-disk"}, 43050, "011eabbcea33c57e"},
		{[]string{"slide"}, 6, "cd2f224c102f3fbc"},
		{[]string{"session"}, 18837, "10c9fabd2c6b9df9"},
		{[]string{"join"}, 6079, "0f15ab727fd15dc4"},
		{[]string{"wordcount"}, 500000, "f58fd41722510a01"},
	} {
		for _, name := range c.workloads {
			r, err := run(name, size{events: 50_000}, "")
			if err != nil || r.Rows != c.rows || r.Checksum != c.checksum {
				t.Errorf("%s: got %d rows, checksum %s, error %v; want %d and %s", name, r.Rows, r.Checksum, err, c.rows, c.checksum)
			}
		}
	}
}
