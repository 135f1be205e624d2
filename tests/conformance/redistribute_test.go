package conformance

import (
	"testing"

	"github.com/weir/weir/internal/task/redistribute"
)

type redistributeInput struct {
	Mode           string
	Subtasks       [][]int64
	NewParallelism int
}

type redistributeResult struct{ Subtasks [][]int64 }

func TestRedistribute(t *testing.T) {
	runCases(t, "redistribute.jsonl", func(t *testing.T, in redistributeInput, want redistributeResult) {
		var got redistributeResult
		switch in.Mode {
		case "even-split":
			got.Subtasks = redistribute.EvenSplit(in.Subtasks, in.NewParallelism)
		case "union":
			got.Subtasks = redistribute.Union(in.Subtasks, in.NewParallelism)
		default:
			t.Fatalf("unknown mode %q", in.Mode)
		}
		expectEqual(t, want, got, anyOrder[int64]())
	})
}
