package table

import (
	"context"

	"github.com/weir/weir"
)

// A rowCount is a subtask's part of the metric table_rows. It is state, since a backend on disk cannot
// count its keys. A rescale deals the parts out regardless of the keys, so only their sum means anything.
type rowCount struct{ Rows int64 }

// newRowCount declares the count under a name, which must change whenever that of the rows' state does.
func newRowCount(s weir.Scope, name string) *rowCount {
	count := new(rowCount)
	parts := weir.NewSubtaskList[rowCount](s, name)
	gauge := weir.NewGauge(s, "table_rows")
	s.OnOpen(func(context.Context) error {
		for _, part := range parts.Items {
			count.Rows += part.Rows
		}
		gauge.Set(float64(count.Rows))
		return nil
	})
	s.OnBarrier(func() {
		parts.Items = parts.Items[:0]
		if count.Rows != 0 {
			parts.Items = append(parts.Items, *count)
		}
		gauge.Set(float64(count.Rows))
	})
	return count
}

// note counts an update that the table emits.
func (c *rowCount) note(existed, exists bool) {
	if existed {
		c.Rows--
	}
	if exists {
		c.Rows++
	}
}
