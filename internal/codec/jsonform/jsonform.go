// Package jsonform turns stored values into JSON and back, exactly, given only
// their schema. docs/savepoints.md lists the forms.
package jsonform

import (
	"encoding/json"
	"errors"

	"github.com/weir/weir/internal/codec"
)

// maxDepth is what encoding/json reads.
const maxDepth = 10_000

var (
	errSchema = errors.New("the schema is malformed")
	errDepth  = errors.New("the value is nested too deeply")
)

// A Form converts the values of one schema.
type Form struct {
	root   *codec.Schema
	labels map[int]*codec.Schema
}

// New returns the form of a schema.
func New(schema codec.Schema) *Form {
	f := &Form{root: &schema, labels: map[int]*codec.Schema{}}
	f.collect(f.root)
	return f
}

func (f *Form) collect(s *codec.Schema) {
	if s == nil || s.Kind == codec.KindRef {
		return
	}
	if s.ID != 0 {
		f.labels[s.ID] = s
	}
	f.collect(s.Key)
	f.collect(s.Elem)
	for i := range s.Fields {
		f.collect(&s.Fields[i].Type)
	}
}

// resolve follows a reference. What is missing resolves to a schema of no kind.
func (f *Form) resolve(s *codec.Schema) *codec.Schema {
	if s != nil && s.Kind == codec.KindRef {
		s = f.labels[s.ID]
	}
	if s == nil {
		return new(codec.Schema)
	}
	return s
}

// The forms of what JSON has no exact word for.
type (
	// rawText is a string that is not valid UTF-8.
	rawText struct {
		Base64 []byte `json:"base64"`
	}
	customValue struct {
		Version int    `json:"version"`
		Base64  []byte `json:"base64"`
	}
	// farTime is an instant outside the years that RFC 3339 can write.
	farTime struct {
		Unix  int64 `json:"unix"`
		Nanos int64 `json:"nanos"`
	}
	zonedTime struct {
		UTC    json.RawMessage `json:"utc"`
		Offset int             `json:"offset"`
		Zone   json.RawMessage `json:"zone"`
		Rules  bool            `json:"rules"`
	}
)
