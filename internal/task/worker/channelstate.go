package worker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/task/exchange"
	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/restart"
)

// A channelState is input that barriers have overtaken. Each record is stored with
// the watermark that it would have met, so a restore changes nothing about what
// is late, and channel states can be split and merged.
type channelState struct {
	// records are in the order of their arrival. Their Edge is an index into the operator's inputs.
	records []snapshot.Record
	// watermark is the one that follows the last record.
	watermark int64
}

// Watermark makes a channel state the output of a combiner. The end of time is left out: only
// the input itself can bring it, and the watermark before it must not be forgotten.
func (b *channelState) Watermark(w int64) {
	if w != operator.EndOfTime {
		b.watermark = max(b.watermark, w)
	}
}

func (b *channelState) Idle(bool) {}

// captureChannelState encodes the input that a barrier overtakes: first what is left of the
// restored channel state, and then the given elements.
func (in *input) captureChannelState(elements []exchange.Element) (*channelState, error) {
	b := &channelState{slices.Clone(in.restored.records), max(in.restored.watermark, in.watermark)}
	time := in.time.Clone(b)
	// When values grows, earlier records keep pointing to its old array.
	var values []byte
	for _, e := range elements {
		if e.Kind != exchange.Records {
			applyTimeElement(time, &e)
			continue
		}
		if err := in.unpack(&e); err != nil {
			return nil, err
		}
		edge := in.task.inputEdges[e.Channel]
		c, err := in.task.Program.Codec(edge)
		if err != nil {
			return nil, err
		}
		index := slices.Index(in.head.inputs, edge)
		err = c.Encode(e.Batch, func(w int64) { time.Watermark(e.Channel, w) }, func(value []byte, ts int64) {
			values = append(values, value...)
			b.records = append(b.records, snapshot.Record{Edge: index, Watermark: b.watermark, Time: ts, Value: values[len(values)-len(value):]})
		})
		if err != nil {
			return nil, fmt.Errorf("a queued record: %w", err)
		}
	}
	return b, nil
}

// describe returns the channel state's entry in the metadata. The upload fills in its file.
func (b *channelState) describe(l *link) *snapshot.ChannelState {
	d := &snapshot.ChannelState{Subtask: l.env.Subtask, Watermark: b.watermark, Records: make([]int, len(l.inputs))}
	d.Lo, d.Hi = l.hashes()
	for _, r := range b.records {
		d.Records[r.Edge]++
	}
	return d
}

// hashes returns the range of key hashes that the subtask owns. It is empty for an operator without
// keys.
func (l *link) hashes() (lo, hi uint64) {
	if k := l.env.Keyed; k.Groups > 0 {
		return k.Range.Hashes(k.Groups)
	}
	return 0, 0
}

var errKeyChanged = restart.Permanent(errors.New("a queued record in the checkpoint has another key than when it was stored; " +
	"undo the change to the key, and upgrade through a savepoint"))

// restoreChannelState reads this subtask's share of an operator's stored channel states. Keyed
// records go to the subtask that now owns their key, and the others are dealt out by file.
func (t *task) restoreChannelState(l *link) (channelState, error) {
	stored := l.env.Stored()
	if len(stored.ChannelState) == 0 {
		return channelState{watermark: operator.NoTime}, nil
	}
	// Any subtask may get the input that follows, so the restored watermark is the lowest that any
	// of them had.
	slowest := slices.MinFunc(stored.ChannelState, func(a, b snapshot.ChannelState) int { return cmp.Compare(a.Watermark, b.Watermark) })
	b := channelState{watermark: slowest.Watermark}
	lo, hi := l.hashes()
	for _, part := range stored.ChannelState {
		keyed := part.Hi > 0
		if part.File == nil || keyed && (part.Hi <= lo || hi <= part.Lo) || !keyed && part.Subtask%t.Parallelism != t.Subtask {
			continue
		}
		records, err := t.download(l, stored, part)
		if err != nil {
			return b, err
		}
		for _, r := range records {
			if keyed {
				hash, err := t.hashOf(l.inputs[r.Edge], r.Value)
				hash >>= 32
				if err != nil || hash < part.Lo || hash >= part.Hi {
					return b, cmp.Or(err, errKeyChanged)
				}
				if hash < lo || hash >= hi {
					continue
				}
			}
			r.Watermark = min(r.Watermark, b.watermark)
			b.records = append(b.records, r)
		}
	}
	slices.SortStableFunc(b.records, func(a, b snapshot.Record) int { return cmp.Compare(a.Watermark, b.Watermark) })
	// At the end of time, every subtask had processed its whole input.
	if b.watermark == operator.EndOfTime {
		b.watermark = operator.NoTime
	}
	return b, nil
}

// download reads the records of one file, and renumbers their edges as the running job has them.
func (t *task) download(l *link, stored *snapshot.Operator, part snapshot.ChannelState) ([]snapshot.Record, error) {
	records, err := part.Read(t.Context, t.Storage, len(stored.Edges))
	if err != nil {
		return nil, err
	}
	edges := make([]int, len(stored.Edges))
	for i, old := range stored.Edges {
		edges[i] = slices.IndexFunc(l.inputs, func(id graph.EdgeID) bool { return old.Same(operator.DescribeEdge(t.Graph.Stream, id)) })
	}
	for i := range records {
		records[i].Edge = edges[records[i].Edge]
		if records[i].Edge < 0 {
			return nil, fmt.Errorf("%s is %w: it has records of an edge that the metadata has none of", part.File.Path, snapshot.ErrDamaged)
		}
	}
	return records, nil
}

func (t *task) hashOf(edge graph.EdgeID, value []byte) (uint64, error) {
	c, err := t.Program.Codec(edge)
	if err != nil {
		return 0, err
	}
	return c.Hash(value)
}

// replayRecord gives a restored record to its operator.
func (t *task) replayRecord(l *link, r snapshot.Record) {
	edge := l.inputs[r.Edge]
	c, err := t.Program.Codec(edge)
	var b exchange.Batch
	if err == nil {
		b, err = c.Decode(r)
	}
	if err != nil {
		l.env.Fail(restart.Permanent(fmt.Errorf("a queued record in the checkpoint: %w", err)))
		return
	}
	t.reader(l, edge)(b, nil)
}

// replayChained replays the channel state of edges that were not chained at the checkpoint but are
// now, as happens when both ends get the same parallelism. It starts downstream, where the records
// are oldest.
func (t *task) replayChained() error {
	for _, l := range slices.Backward(t.chain.links[1:]) {
		b, err := t.restoreChannelState(l)
		if err != nil {
			return l.env.Wrap(err)
		}
		raise := func(watermark int64) {
			if watermark > operator.NoTime {
				t.chain.stages[l.replayStage].watermark = watermark
				t.chain.advance(l.replayStage)
			}
		}
		for i := 0; i < len(b.records) && !t.Failed(); i++ {
			t.Interrupts.Clear()
			raise(b.records[i].Watermark)
			t.replayRecord(l, b.records[i])
		}
		raise(b.watermark)
	}
	return nil
}

// replay processes up to a batch of the restored channel state, and reports whether any was left.
func (in *input) replay() bool {
	t, b := in.task, &in.restored
	for n := range t.BatchSize {
		next := b.watermark
		if len(b.records) > 0 {
			next = b.records[0].Watermark
		}
		switch {
		case next > in.watermark:
			in.Watermark(next)
			return true // The watermark's timers fire before the record.
		case len(b.records) == 0:
			b.records = nil
			return n > 0
		}
		t.replayRecord(in.head, b.records[0])
		b.records = b.records[1:]
		if t.Interrupts.Interrupted() {
			break
		}
	}
	return true
}
