package graph

import "testing"

func TestConsumersInvertsProducers(t *testing.T) {
	for _, pattern := range []Pattern{Pointwise, AllToAll} {
		for producers := 1; producers <= 20; producers++ {
			for consumers := 1; consumers <= 20; consumers++ {
				checkWiring(t, pattern, producers, consumers)
			}
		}
	}
}

func checkWiring(t *testing.T, pattern Pattern, producers, consumers int) {
	t.Helper()
	wires := 0
	for p := range producers {
		readers := pattern.Consumers(p, producers, consumers)
		wires += readers.End - readers.Start
		for c := range consumers {
			read := pattern.Producers(c, producers, consumers)
			if (readers.Start <= c && c < readers.End) != (read.Start <= p && p < read.End) {
				t.Fatalf("%v, %d to %d: producer %d feeds %v, but consumer %d reads %v",
					pattern, producers, consumers, p, readers, c, read)
			}
		}
	}
	want := producers * consumers
	if pattern == Pointwise {
		want = max(producers, consumers)
	}
	if wires != want {
		t.Fatalf("%v, %d to %d: %d wires, want %d", pattern, producers, consumers, wires, want)
	}
}
