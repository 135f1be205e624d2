package snapshot

import (
	"strings"
	"testing"

	"github.com/weir/weir/codec"
)

func schemaOf[T any](t *testing.T) codec.Schema {
	c, err := codec.For[T]()
	if err != nil {
		t.Fatal(err)
	}
	return c.Schema()
}

func TestCheckNamesWhatKeepsAJobFromResuming(t *testing.T) {
	number, text := schemaOf[int64](t), schemaOf[string](t)
	signature := func() Signature {
		return Signature{Name: "count", Kind: "process", Settings: "size 1h", Key: &text, States: []State{{Name: "n", Kind: ValueState, Value: number}}}
	}
	m := &Metadata{Pinned: map[string]string{"key": "id"}, Operators: []Operator{
		{Signature: signature(), Keyed: []Keyed{{}}},
		{Signature: Signature{Name: "stateless, and since removed"}},
	}}
	for want, change := range map[string]func(*Signature, map[string]string){
		"":                          func(s *Signature, _ map[string]string) { s.States = append(s.States, State{Name: "new"}) },
		`key is "name"`:             func(_ *Signature, pinned map[string]string) { pinned["key"] = "name" },
		"no longer in the job":      func(s *Signature, _ map[string]string) { s.Name = "other" },
		"it is a window":            func(s *Signature, _ map[string]string) { s.Kind = "window" },
		"built with size 1h":        func(s *Signature, _ map[string]string) { s.Settings = "size 2h" },
		`"count": key:`:             func(s *Signature, _ map[string]string) { s.Key = &number },
		`"n" is no longer declared`: func(s *Signature, _ map[string]string) { s.States = nil },
		"declared as list":          func(s *Signature, _ map[string]string) { s.States[0].Kind = ListState },
		`state "n":`:                func(s *Signature, _ map[string]string) { s.States[0].Value = text },
	} {
		s, pinned := signature(), map[string]string{"key": "id"}
		change(&s, pinned)
		if err := m.Check([]Signature{s}, pinned); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
