package control

import (
	"math"
	"slices"

	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/control/api"
)

func metricsOf(m execution.Metrics) api.Metrics {
	out := api.Metrics{Time: m.Time.UTC()}
	for _, t := range m.Tasks {
		if t.Subtask == 0 {
			out.Chains = append(out.Chains, api.Chain{Name: t.Vertex, Operators: make([]api.OperatorMetrics, len(t.Operators))})
		}
		chain := &out.Chains[len(out.Chains)-1]
		chain.Subtasks = append(chain.Subtasks, api.SubtaskMetrics{
			Attempt: t.Attempt, Busy: short(t.Recent.Busy), Idle: short(t.Recent.Idle), Blocked: short(t.Recent.Blocked), Rate: short(t.Rate),
		})
		for i, op := range t.Operators {
			addSubtask(&chain.Operators[i], op, t.Recent.Busy)
		}
	}
	return out
}

func addSubtask(sum *api.OperatorMetrics, op execution.OperatorMetrics, taskBusy float64) {
	sum.Name = op.Name
	sum.Busy = max(sum.Busy, short(taskBusy*op.Busy))
	sum.In += op.In
	sum.Out += op.Out
	sum.Late += op.Late
	sum.DeadLetters += op.DeadLetters
	sum.StateMemory += op.StateMemory
	sum.StateStored += op.StateStored
	sum.StateDownloading += op.StateDownloading
	sum.CacheHits += op.CacheHits
	sum.CacheMisses += op.CacheMisses
	ms := op.Watermark.UnixMilli()
	if !op.Watermark.IsZero() && (sum.Watermark == nil || ms < *sum.Watermark) {
		sum.Watermark = &ms
	}
	if op.Unread != nil {
		if sum.Unread == nil {
			sum.Unread = new(int64)
		}
		*sum.Unread += *op.Unread
	}
	for _, m := range op.Custom {
		i := slices.IndexFunc(sum.Custom, func(c api.Custom) bool { return c.Name == m.Name })
		if i < 0 {
			i = len(sum.Custom)
			sum.Custom = append(sum.Custom, api.Custom{Name: m.Name, Kind: m.Kind, Value: new(float64)})
		}
		addCustom(&sum.Custom[i], m)
	}
}

func addCustom(sum *api.Custom, m execution.CustomMetric) {
	for _, n := range m.Counts {
		sum.Count += n
	}
	if sum.Value == nil {
		return
	}
	// JSON has no NaN or infinity, and one such sum would make the whole answer fail.
	*sum.Value += m.Value
	if math.IsNaN(*sum.Value) || math.IsInf(*sum.Value, 0) {
		sum.Value = nil
	}
}

// short drops the digits that would only lengthen an answer.
func short(x float64) float64 { return math.Round(x*1000) / 1000 }
