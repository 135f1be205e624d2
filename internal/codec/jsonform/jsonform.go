// Package jsonform turns stored values into JSON and back, exactly, given only
// their schema. docs/savepoints.md lists the forms.
package jsonform

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/weir/weir/internal/codec"
)

// maxDepth is the deepest nesting that encoding/json reads.
const maxDepth = 10_000

var (
	errSchema = errors.New("the schema is malformed")
	errDepth  = errors.New("the value is nested too deeply")
)

// A Form converts the values of one schema.
type Form struct {
	root   *codec.Schema
	labels codec.Labels
}

// New returns the form of a schema.
func New(schema codec.Schema) *Form { return &Form{root: &schema, labels: codec.LabelsOf(&schema)} }

// resolve follows a reference. A missing part resolves to a schema of no kind.
func (f *Form) resolve(s *codec.Schema) *codec.Schema {
	return cmp.Or(f.labels.Resolve(s), &missing)
}

var missing codec.Schema

// These types are the JSON forms of values that JSON cannot express directly.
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
