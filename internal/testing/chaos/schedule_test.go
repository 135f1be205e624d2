package chaos

import (
	"reflect"
	"testing"
)

func TestASeedFixesItsSchedule(t *testing.T) {
	for seed := range uint64(50) {
		if !reflect.DeepEqual(Plan(seed, Engine), Plan(seed, Engine)) {
			t.Errorf("seed %d has two schedules", seed)
		}
		if reflect.DeepEqual(Plan(seed, Engine).Faults, Plan(seed+1, Engine).Faults) {
			t.Errorf("seeds %d and %d have the same faults", seed, seed+1)
		}
	}
}

func TestSeeds(t *testing.T) {
	for _, c := range []struct {
		one, many   string
		first, last uint64 // zero if refused
	}{
		{"", "", 1, 9},
		{"7", "100", 7, 7},
		{"", "100", 1, 100},
		{"", "5-8", 5, 8},
		{one: "5-8"},
		{many: "8-5"},
		{many: "0"},
		{many: "-3"},
		{many: "many"},
	} {
		t.Setenv(SeedVariable, c.one)
		t.Setenv(SeedsVariable, c.many)
		if first, last, err := Seeds(9); first != c.first || last != c.last || (err != nil) != (c.last == 0) {
			t.Errorf("%+v: got %d to %d, and %v", c, first, last, err)
		}
	}
}
