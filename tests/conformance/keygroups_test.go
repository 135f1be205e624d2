package conformance

import (
	"testing"

	"github.com/weir/weir/internal/keygroup"
)

type keyGroupInput struct {
	Kind                        string
	Parallelism, MaxParallelism int
}

type keyGroupResult struct {
	Ranges         [][2]int // both ends included
	MaxParallelism int
}

func TestKeyGroups(t *testing.T) {
	runCases(t, "keygroups.jsonl", func(t *testing.T, in keyGroupInput, want keyGroupResult) {
		var got keyGroupResult
		switch in.Kind {
		case "default":
			got.MaxParallelism = keygroup.Default(in.Parallelism)
		case "ranges":
			for subtask := range in.Parallelism {
				r := keygroup.RangeOf(subtask, in.MaxParallelism, in.Parallelism)
				got.Ranges = append(got.Ranges, [2]int{r.Start, r.End - 1})
			}
		default:
			t.Fatalf("unknown kind %q", in.Kind)
		}
		expectEqual(t, want, got)

		for subtask, r := range want.Ranges {
			for group := r[0]; group <= r[1]; group++ {
				if owner := keygroup.Subtask(group, in.MaxParallelism, in.Parallelism); owner != subtask {
					t.Fatalf("group %d goes to subtask %d, want %d", group, owner, subtask)
				}
			}
		}
	})
}
