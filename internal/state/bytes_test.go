package state

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestSizeClassesAreConsecutiveAndSnug(t *testing.T) {
	lastClass, lastSize := 0, minClassSize
	for n := range 64 << 10 {
		class, size := sizeClass(n)
		if n > lastSize {
			lastClass++
			lastSize = size
		}
		if class != lastClass || size != lastSize || size < n || size > max(n+n/4, minClassSize) {
			t.Fatalf("%d bytes are in class %d of size %d, after class %d of size %d", n, class, size, lastClass, lastSize)
		}
	}
}

func TestRecycledRunsShareNoBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var r Recycler
	var runs, model [20][]byte
	for step := range 20_000 {
		i := random.IntN(len(runs))
		if !bytes.Equal(runs[i], model[i]) {
			t.Fatalf("at step %d, run %d has been overwritten", step, i)
		}
		switch random.IntN(40) {
		case 0:
			r.Release(runs[i])
			runs[i], model[i] = nil, nil
		case 1:
			cut := random.IntN(len(runs[i]) + 1)
			runs[i], model[i] = runs[i][cut:], model[i][cut:]
		default:
			more := bytes.Repeat([]byte{byte(step)}, random.IntN(200))
			runs[i], model[i] = r.Append(runs[i], more), append(model[i], more...)
		}
	}
}

func TestOutgrownArraysAreUsedAgain(t *testing.T) {
	var r Recycler
	item := make([]byte, 100)
	allocations := testing.AllocsPerRun(10, func() {
		var run []byte
		for range 32 {
			run = r.Append(run, item)
		}
		r.Release(run)
	})
	if allocations > 0 {
		t.Errorf("filling a run takes %v allocations", allocations)
	}
}
