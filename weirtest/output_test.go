package weirtest_test

import (
	"errors"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/weirtest"
)

func TestOutputSparesOtherSubtasksAndSuccessors(t *testing.T) {
	out := weirtest.NewOutput[string]("out")
	sink := out.Sink()
	var txns []weir.Txn[struct{}]
	prepare := func(epoch uint64, subtask int, v string) {
		id := weir.TxnID{Checkpoint: checkpoint.ID{Epoch: epoch, Seq: 1}, Subtask: subtask}
		w, err := sink.Open(t.Context(), weir.Start{Epoch: epoch}, subtask)
		expect(t, err, nil)
		expect(t, w.Write(v), nil)
		_, _, err = w.Prepare(id, false)
		expect(t, errors.Join(err, w.Close()), nil)
		txns = append(txns, weir.Txn[struct{}]{ID: id})
	}
	prepare(1, 0, "of the failed attempt")
	prepare(1, 1, "of another subtask")
	prepare(3, 0, "of a successor")

	expect(t, sink.(weir.SubtaskRecoverer[struct{}]).RecoverSubtasks(t.Context(), weir.Start{Epoch: 2}, []int{0}, nil), nil)
	expect(t, sink.Commit(t.Context(), txns), nil)
	expect(t, out.Committed(), []string{"of another subtask", "of a successor"})
}
