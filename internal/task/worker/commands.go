package worker

import (
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
)

// readMail carries out the commands that the scheduler has sent.
func (t *task) readMail() {
	for _, body := range t.mail.Take() {
		if t.Failed() {
			return // The operators may not even have opened.
		}
		switch c := body.(type) {
		case message.Trigger:
			t.trigger(c.Barrier)
		case message.Abort:
			t.abort(c.ID)
		case message.Pause:
			t.paused = t.upload == nil || t.upload.ID.Compare(c.After) <= 0
		case message.Drain:
			t.source.Drain()
		case message.Readable:
			t.fetcher.waiting = append(t.fetcher.waiting, c.Partitions...)
		case message.Probe:
			t.input.startRound(c)
		case message.Query:
			t.answer(c)
		case message.Splits:
			if err := t.source.Assign(c); err != nil {
				t.chain.links[0].env.Fail(err)
			}
		}
	}
}

// answer replies to a query of keyed state, which only the chain's head can have.
func (t *task) answer(q message.Query) {
	head, a := t.chain.links[0], message.Answer{ID: q.ID}
	a.Err = head.call(func() (err error) {
		a.Value, err = head.Operator.(operator.Querier).Query(q.State, q.Key)
		return err
	})
	// A read that has failed the task looks like one of a key without state.
	if !t.Failed() {
		t.Send(a)
	}
}
