package upgrade

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/savepoint"
)

// skewed gives each key a text that is as much longer as the key is higher.
func skewed(in weir.Stream[int]) weir.Stream[string] {
	return weir.ProcessFunc(weir.KeyBy(in, func(i int) int { return i % 10 }), "skewed",
		func(c *weir.Context[int, string], text weir.Value[string], _ int) error {
			text.Set(text.Get() + strings.Repeat("x", c.Key()))
			return nil
		})
}

func TestReportAgreesWithTheDump(t *testing.T) {
	for name, p := range map[string]program{"plain": plain.build, "waiting": waiting, "hot join": hotJoin, "skewed": skewed} {
		t.Run(name, func(t *testing.T) {
			onEachBackend(t, func(r *rig) {
				r.stopAt(p, half/2)
				// After a restore, a checkpoint holds several versions of an entry.
				r.cfg.Parallelism++
				for _, path := range []string{r.stopAt(p, half), r.cfg.CheckpointDir} {
					report, err := r.open(path).Inspect(r.Context())
					r.must(err)
					r.wantLines(factsOfReport(report), r.factsOfDump(path))
					for _, op := range report.Operators {
						r.wantLargestFirst(path, op)
					}
				}
			})
		})
	}
}

func factsOfReport(report savepoint.Report) (facts []string) {
	for _, op := range report.Operators {
		if op.Keys > 0 {
			facts = append(facts, fmt.Sprint(op.Name, " has keys: ", op.Keys))
		}
		for _, s := range op.States {
			if s.Keys > 0 {
				facts = append(facts, fmt.Sprint(op.Name, "/", s.Name, " has keys: ", s.Keys))
			}
			if s.Entries > 0 {
				facts = append(facts, fmt.Sprint(op.Name, "/", s.Name, " has entries: ", s.Entries))
			}
		}
		for _, s := range op.Splits {
			facts = append(facts, fmt.Sprintf("%s is at %s and %d", s.ID, s.Position, *s.Watermark))
		}
	}
	return testutil.Sorted(facts)
}

func (r *rig) factsOfDump(path string) (facts []string) {
	counts, seen := map[string]int{}, map[[2]string]bool{}
	for _, text := range r.dump(path, savepoint.Filter{}) {
		var line struct {
			Operator, State, Split string
			Key, Value             json.RawMessage
			Watermark              int64
		}
		r.must(json.Unmarshal([]byte(text), &line))
		state := line.Operator + "/" + line.State
		counts[state+" has entries: "]++
		for _, owner := range []string{line.Operator, state} {
			if key := [2]string{owner, string(line.Key)}; line.Key != nil && !seen[key] {
				seen[key] = true
				counts[owner+" has keys: "]++
			}
		}
		if line.Split != "" {
			facts = append(facts, fmt.Sprintf("%s is at %s and %d", line.Split, line.Value, line.Watermark))
		}
	}
	for fact, n := range counts {
		facts = append(facts, fmt.Sprint(fact, n))
	}
	return testutil.Sorted(facts)
}

func (r *rig) wantLargestFirst(path string, op savepoint.OperatorReport) {
	if op.Name != "skewed" {
		return
	}
	var got []string
	for _, key := range op.Largest {
		got = append(got, string(key.Key))
		line := r.dump(path, savepoint.Filter{Operator: op.Name, Key: new(string(key.Key))})[0]
		if text := int64(strings.Count(line, "x")); key.Bytes < text || key.Bytes > text+4 {
			r.Errorf("key %s has %d bytes for a text of %d", key.Key, key.Bytes, text)
		}
	}
	r.wantLines(got, []string{"9", "8", "7", "6", "5"})
}
