package reuse

import "testing"

func TestBufferIsKeptUntilABurstIsOver(t *testing.T) {
	for used, wantRoom := range map[int]int{800: 800, 100: 800, 99: 0, 0: 0} {
		next := Buffer(make([]byte, used, 800))
		if len(next) != 0 || cap(next) != wantRoom {
			t.Errorf("after %d of 800 bytes: got %d bytes and room for %d, want none and room for %d", used, len(next), cap(next), wantRoom)
		}
	}
}
