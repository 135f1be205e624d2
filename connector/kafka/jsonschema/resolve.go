package jsonschema

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Decoding leaves a field at zero if its property is missing or null. So each record is checked for
// that, whatever its writer's schema says: producers need not validate what they write.

// follow returns the schema that says what s is, if that is another one.
func follow(s *jsonschema.Schema) *jsonschema.Schema {
	for range 16 { // References may form a ring.
		if s == nil || s.Ref == nil {
			break
		}
		s = s.Ref
	}
	return s
}

// lenient returns the property's shape for reading: one that may be missing may be null too.
func (p property) lenient() shape {
	p.nullable = p.nullable || !p.required
	return p.shape
}

// checkPresent returns what a payload lacks of that which s requires.
func (s shape) checkPresent(payload []byte) error {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(payload))
	if err != nil {
		return err
	}
	return s.checkValue(value)
}

func (s shape) checkValue(value any) error {
	members, _ := value.(map[string]any)
	items, _ := value.([]any)
	switch {
	case value == nil && !s.nullable:
		return errors.New("it is null; to allow that, use a pointer")
	case value != nil && s.object != nil:
		return s.object.checkMembers(members)
	case s.element != nil:
		for _, member := range members {
			items = append(items, member)
		}
		for _, item := range items {
			if err := s.element.checkValue(item); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *object) checkMembers(members map[string]any) error {
	for _, p := range o.properties {
		value, found := member(members, p.name)
		if !found && p.required {
			return fmt.Errorf("it lacks the field %q; correct the name, or make the field a pointer or omitzero", p.name)
		}
		if err := p.lenient().checkValue(value); err != nil {
			return fmt.Errorf("field %q: %w", p.name, err)
		}
	}
	return nil
}

// member ignores case, as decoding does.
func member(members map[string]any, name string) (any, bool) {
	if value, ok := members[name]; ok {
		return value, true
	}
	for other, value := range members {
		if strings.EqualFold(other, name) {
			return value, true
		}
	}
	return nil, false
}

// canMeet returns why no struct of this shape could be valid, as far as its own fields show.
func (s shape) canMeet(schema *jsonschema.Schema) error {
	schema = follow(schema)
	if s.object == nil || s.object.open {
		return nil
	}
	for _, name := range schema.Required {
		if !slices.ContainsFunc(s.object.properties, func(p property) bool { return p.name == name }) {
			return fmt.Errorf("it requires %q; give a field the tag `json:%q`", name, name)
		}
	}
	closed := schema.AdditionalProperties == false && len(schema.PatternProperties) == 0
	for _, p := range s.object.properties {
		if closed && !p.omissible && schema.Properties[p.name] == nil {
			return fmt.Errorf("it does not allow the field %q; correct its name, or tag it `json:\"-\"`", p.name)
		}
	}
	return nil
}
