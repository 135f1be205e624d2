package savepoint

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec/jsonform"
)

// A line is one line of a dump. Which fields it has depends on the kind of state.
type line struct {
	Operator string          `json:"operator"`
	State    string          `json:"state"`
	Key      json.RawMessage `json:"key"`
	Pane     *int64          `json:"pane"`
	Time     *int64          `json:"time"`
	Entry    json.RawMessage `json:"entry"`
	Subtask  *int            `json:"subtask"`
	Index    *int64          `json:"index"`
	Split    *string         `json:"split"`
	Txn      string          `json:"txn"`

	Value     json.RawMessage `json:"value"`
	Watermark *int64          `json:"watermark"`
	Done      bool            `json:"done"`
}

// A layout converts the entries of one operator to lines and back.
type layout struct {
	key    *jsonform.Form
	states []stateLayout
}

type stateLayout struct {
	snapshot.State
	start        []byte // start is how each of the state's lines begins.
	entry, value *jsonform.Form
}

func lineStart(operator, state string) []byte {
	start := jsonform.AppendText([]byte(`{"operator":`), []byte(operator))
	return jsonform.AppendText(append(start, `,"state":`...), []byte(state))
}

func newLayout(sig snapshot.Signature) *layout {
	l := new(layout)
	if sig.Key != nil {
		l.key = jsonform.New(*sig.Key)
	}
	for _, s := range sig.States {
		st := stateLayout{State: s, start: lineStart(sig.Name, s.Name), value: jsonform.New(valueSchema(s))}
		entry := s.Entry
		// The deadline of a map's entry is named like the entry.
		if owner := snapshot.StateIndex(sig.States, s.Owner()); entry == nil && owner >= 0 {
			entry = sig.States[owner].Entry
		}
		if entry != nil {
			st.entry = jsonform.New(*entry)
		}
		l.states = append(l.states, st)
	}
	return l
}

func appendNumber(dst []byte, name string, v int64) []byte {
	return strconv.AppendInt(append(append(append(dst, `,"`...), name...), `":`...), v, 10)
}

// appendPlace appends the fields of a line that say which entry it is.
func (l *layout) appendPlace(dst []byte, k snapshot.Key) (_ []byte, err error) {
	s := &l.states[k.State]
	if l.key == nil {
		return nil, snapshot.ErrBadKey
	}
	dst, err = l.key.JSON(append(append(dst, s.start...), `,"key":`...), k.Key)
	if err != nil {
		return nil, err
	}
	if s.Kind.IsTimer() {
		dst = appendNumber(dst, "time", snapshot.ParseInt(k.Time))
	}
	switch n := len(k.Suffix); {
	case s.entry != nil:
		return s.entry.OrderedJSON(append(dst, `,"entry":`...), k.Suffix)
	case s.Kind == snapshot.PaneState && n == 8:
		return appendNumber(dst, "pane", snapshot.ParseInt(k.Suffix)), nil
	case s.Kind == snapshot.ListState && n == 16:
		if list := snapshot.ParseInt(k.Suffix); list != 0 {
			dst = appendNumber(dst, "pane", list)
		}
		return appendNumber(dst, "index", snapshot.ParseInt(k.Suffix[8:])), nil
	case (s.Kind == snapshot.DeadlineState || s.Kind == snapshot.ExpiryState) && n > 0:
		return jsonform.AppendText(append(dst, `,"entry":`...), k.Suffix), nil
	case n > 0 || s.Kind == snapshot.PaneState:
		return nil, snapshot.ErrBadKey
	}
	return dst, nil
}

// parse is the inverse of appendPlace, and also parses the value.
func (l *layout) parse(ln line, state int) (e entry, err error) {
	s := &l.states[state]
	isList := s.Kind == snapshot.ListState
	ofDeadline := s.Kind == snapshot.DeadlineState || s.Kind == snapshot.ExpiryState
	if err := errors.Join(
		expectField("key", ln.Key != nil, true, true),
		expectField("value", ln.Value != nil, true, !s.Kind.IsTimer() || s.Kind == snapshot.ScheduleState),
		expectField("time", ln.Time != nil, s.Kind.IsTimer(), s.Kind.IsTimer()),
		expectField("pane", ln.Pane != nil, s.Kind == snapshot.PaneState || isList, s.Kind == snapshot.PaneState),
		expectField("index", ln.Index != nil, isList, isList),
		expectField("entry", ln.Entry != nil, s.entry != nil || ofDeadline, s.entry != nil),
		expectField("subtask, split, txn, watermark or done", ln.Subtask != nil || ln.Split != nil || ln.Txn != "" || ln.Watermark != nil || ln.Done, false, false),
	); err != nil {
		return e, err
	}
	e.State = state
	e.Key.Key, err = l.key.Stored(nil, ln.Key)
	if err != nil {
		return e, fmt.Errorf("key: %w", err)
	}
	if ln.Time != nil {
		e.Time = snapshot.AppendInt(nil, *ln.Time)
	}
	switch {
	case s.Kind == snapshot.ListChunks:
		err = fmt.Errorf("put the items of a list under %q", s.Owner())
	case s.entry != nil:
		e.Suffix, err = s.entry.Ordered(nil, ln.Entry)
	case ln.Entry != nil:
		var text string
		text, err = jsonform.Text(ln.Entry)
		e.Suffix = []byte(text)
	case isList && *ln.Index < 0:
		err = errors.New("an index cannot be negative")
	case isList:
		e.Suffix = snapshot.AppendInt(snapshot.AppendInt(nil, *cmp.Or(ln.Pane, new(int64))), *ln.Index)
	case ln.Pane != nil:
		e.Suffix = snapshot.AppendInt(nil, *ln.Pane)
	}
	if ln.Value == nil {
		ln.Value = []byte("{}")
	}
	if err == nil {
		e.value, err = s.value.Stored(nil, ln.Value)
	}
	return e, err
}

func expectField(name string, has, allowed, needed bool) error {
	switch {
	case has && !allowed:
		return fmt.Errorf("this state's lines have no %s", name)
	case !has && needed:
		return fmt.Errorf("%q is missing", name)
	}
	return nil
}

// parseKey parses a key in JSON. A string key may also come without quotes.
func parseKey(sig snapshot.Signature, text string) ([]byte, error) {
	if sig.Key == nil {
		return nil, fmt.Errorf("operator %q has no keys", sig.Name)
	}
	key, err := jsonform.New(*sig.Key).Typed(text)
	if err != nil {
		return nil, fmt.Errorf("key of operator %q: %w", sig.Name, err)
	}
	return key, nil
}

func txnName(t snapshot.Txn) string {
	return fmt.Sprintf("%s/%v/%d", t.Lineage, t.Checkpoint, t.Subtask)
}
