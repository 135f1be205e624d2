package format

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir/weir/connector/internal/partition"
)

// partitionFields returns, for each column, what the folders of a file say of it. It returns nil if they
// say nothing of any.
func partitionFields(f File, columns []string) (fields []field) {
	for i, column := range columns {
		text, ok := partition.Lookup(f.Partition, column)
		if !ok {
			continue
		}
		if fields == nil {
			fields = make([]field, len(columns))
		}
		fields[i] = field{text: []byte(text), kind: plain}
	}
	return fields
}

// folderMembers are the values of a file's folders, as members of a JSON object.
type folderMembers struct {
	// object has those that the record's type takes. It is nil if there are none.
	object  []byte
	misfits []folderMisfit
	members memberWalker
}

// A folderMisfit is a folder whose value its field cannot take.
type folderMisfit struct {
	name string
	err  error
}

// newFolderMembers tries the value of each folder on the struct T.
func newFolderMembers[T any](f File, options json.Options) *folderMembers {
	m := new(folderMembers)
	t := reflect.TypeFor[T]()
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return m
	}
	taken := map[string]jsontext.Value{}
	for i, value := range f.Partition {
		isInner := func(other partition.Value) bool { return strings.EqualFold(other.Name, value.Name) }
		if value.Text == "" || slices.ContainsFunc(f.Partition[:i], isInner) {
			continue
		}
		if member, err := fitMember(t, value, options); err != nil {
			m.misfits = append(m.misfits, folderMisfit{value.Name, err})
		} else if member != nil {
			taken[value.Name] = member
		}
	}
	if len(taken) > 0 {
		m.object, _ = json.Marshal(taken) // Each member has been marshaled before.
	}
	return m
}

// fitMember returns the JSON in which the struct t takes a folder's value, or nil if that changes no field.
func fitMember(t reflect.Type, value partition.Value, options json.Options) (_ jsontext.Value, refusal error) {
	text, _ := jsontext.AppendQuote(nil, value.Text) // It replaces what is not UTF-8.
	forms := []jsontext.Value{text}
	if b, err := strconv.ParseBool(value.Text); err == nil {
		forms = append(forms, strconv.AppendBool(nil, b))
	}
	for _, form := range forms {
		v := reflect.New(t)
		object, err := json.Marshal(map[string]jsontext.Value{value.Name: form})
		if err == nil {
			err = json.Unmarshal(object, v.Interface(), options)
		}
		if err == nil && !v.Elem().IsZero() {
			return form, nil
		}
		// A struct that unmarshals itself may refuse the object for what it lacks.
		if e, ok := errors.AsType[*json.SemanticError](err); !ok || e.JSONPointer == "" {
			return nil, nil
		}
		refusal = cmp.Or(refusal, fmt.Errorf("in a folder's name: %w", jsonError(object, err)))
	}
	return nil, refusal
}

// check returns an error if a record has no value of its own for a field that its folder's does not fit.
func (m *folderMembers) check(record []byte) error {
	for _, bad := range m.misfits {
		hasOwn := false
		err := m.members.walk(record, func(_ int, key, _ jsontext.Value) error {
			hasOwn = hasOwn || strings.EqualFold(keyName(key), bad.name)
			return nil
		})
		if !hasOwn {
			return cmp.Or(err, bad.err)
		}
	}
	return nil
}
