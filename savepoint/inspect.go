package savepoint

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"slices"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/codec/jsonform"
)

const (
	noTime      = math.MinInt64
	largestKeys = 5
)

// A Report is what is in a savepoint.
type Report struct {
	Summary
	Pinned    map[string]string `json:"pinned,omitempty"`
	Operators []OperatorReport  `json:"operators"`
}

// An OperatorReport describes an operator that has state. Watermarks are in
// milliseconds since 1970, and nil if time has not begun.
type OperatorReport struct {
	Name     string `json:"name"`
	Kind     string `json:"kind"`
	Settings string `json:"settings,omitzero"`
	// KeyType is empty unless the operator is keyed.
	KeyType string `json:"key_type,omitzero"`
	Keys    int64  `json:"keys"`
	// Watermark is the lowest watermark of the operator's keys.
	Watermark *int64        `json:"watermark,omitzero"`
	Largest   []KeyReport   `json:"largest_keys,omitempty"`
	States    []StateReport `json:"states"`
	Splits    []SplitReport `json:"splits,omitempty"`
}

// A StateReport describes one state.
type StateReport struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	Type    string `json:"type"`
	Keys    int64  `json:"keys"`
	Entries int64  `json:"entries"`
	Bytes   int64  `json:"bytes"`
}

// A KeyReport is the size of one key, over all states of its operator.
type KeyReport struct {
	Key   json.RawMessage `json:"key"`
	Bytes int64           `json:"bytes"`
}

// A SplitReport is where a source stands in one split.
type SplitReport struct {
	ID        string          `json:"id"`
	Position  json.RawMessage `json:"position"`
	Watermark *int64          `json:"watermark,omitzero"`
	Done      bool            `json:"done"`
}

func optionalTime(ms int64) *int64 {
	if ms == noTime {
		return nil
	}
	return &ms
}

// Inspect reads all state, and describes it. Each entry that it counts is a line of [Savepoint.Dump],
// but its sizes are those of the stored form.
func (s *Savepoint) Inspect(ctx context.Context) (Report, error) {
	report := Report{Summary: s.Summary(), Pinned: s.snap.Pinned, Operators: []OperatorReport{}}
	for i := range s.snap.Operators {
		op := &s.snap.Operators[i]
		sig := op.Signature
		if len(sig.States)+len(sig.Local) == 0 {
			continue
		}
		r := OperatorReport{Name: sig.Name, Kind: sig.Kind, Settings: sig.Settings}
		if sig.Key != nil {
			if err := s.inspectKeyed(ctx, op, &r); err != nil {
				return report, err
			}
		}
		if err := inspectLocal(op, &r); err != nil {
			return report, err
		}
		report.Operators = append(report.Operators, r)
	}
	return report, nil
}

func newStateReport(s snapshot.State) StateReport {
	r := StateReport{Name: s.Name, Kind: string(s.Kind), Type: valueSchema(s).String()}
	if s.Entry != nil {
		r.Type = "map[" + s.Entry.String() + "]" + r.Type
	}
	return r
}

func inspectLocal(op *snapshot.Operator, r *OperatorReport) error {
	for _, s := range op.Signature.Local {
		state := newStateReport(s)
		for _, e := range localEntries(op, s.Name) {
			state.Entries++
			state.Bytes += int64(len(e.value))
			if e.split == nil {
				continue
			}
			position, err := jsonform.New(s.Value).JSON(nil, e.value)
			if err != nil {
				return err
			}
			r.Splits = append(r.Splits, SplitReport{e.split.ID, position, optionalTime(e.split.Watermark), e.split.Done})
		}
		r.States = append(r.States, state)
	}
	return nil
}

func (s *Savepoint) inspectKeyed(ctx context.Context, op *snapshot.Operator, r *OperatorReport) (err error) {
	r.KeyType = op.Signature.Key.String()
	for _, st := range op.Signature.States {
		r.States = append(r.States, newStateReport(st))
	}
	watermark := int64(math.MaxInt64)
	for _, part := range op.Keyed {
		for _, floor := range part.Floors {
			watermark = min(watermark, floor.Watermark)
			r.Watermark = optionalTime(watermark)
		}
	}

	// Sorting by key brings each key's entries together.
	byKey, err := newSorter()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, byKey.close()) }()
	var buf []byte
	err = s.scan(ctx, op, func(e entry) error {
		buf = append(append(binary.BigEndian.AppendUint16(append(append(buf[:0], 0), e.Key.Key...), uint16(e.State)), e.Time...), e.Suffix...)
		return byKey.set(buf, binary.AppendUvarint(nil, uint64(len(buf)-3+len(e.value))))
	})
	if err != nil {
		return err
	}
	var current KeyReport // Its Key holds the stored bytes, which become JSON at the end.
	rank := func() {
		if current.Key != nil {
			r.Largest = append(r.Largest, current)
			slices.SortStableFunc(r.Largest, func(a, b KeyReport) int { return cmp.Compare(b.Bytes, a.Bytes) })
			r.Largest = r.Largest[:min(len(r.Largest), largestKeys)]
		}
	}
	var lastState *StateReport
	err = byKey.each(ctx, []byte{0}, []byte{1}, func(raw, value []byte) error {
		rest, err := codec.Skip(raw[1:])
		if err != nil {
			return err
		}
		if key := raw[1 : len(raw)-len(rest)]; !bytes.Equal(key, current.Key) {
			rank()
			current, lastState = KeyReport{Key: bytes.Clone(key)}, nil
			r.Keys++
		}
		state := &r.States[binary.BigEndian.Uint16(rest)]
		if state != lastState {
			state.Keys++
		}
		size, _ := binary.Uvarint(value)
		state.Entries++
		state.Bytes += int64(size)
		current.Bytes += int64(size)
		lastState = state
		return nil
	})
	rank()
	for i := 0; err == nil && i < len(r.Largest); i++ {
		r.Largest[i].Key, err = jsonform.New(*op.Signature.Key).JSON(nil, r.Largest[i].Key)
	}
	r.States = slices.DeleteFunc(r.States, func(s StateReport) bool { return s.Kind == string(snapshot.ListChunks) })
	return err
}
