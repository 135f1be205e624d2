package jsonschema

import "strings"

// A document is a JSON Schema, as far as shapes need it.
type document struct {
	Schema     string               `json:"$schema,omitzero"`
	Title      string               `json:"title,omitzero"`
	Ref        string               `json:"$ref,omitzero"`
	Type       string               `json:"type,omitzero"`
	OneOf      []*document          `json:"oneOf,omitzero"`
	Format     string               `json:"format,omitzero"`
	Items      *document            `json:"items,omitzero"`
	Properties map[string]*document `json:"properties,omitzero"`
	Required   []string             `json:"required,omitzero"`
	// Additional is false or a document.
	Additional any `json:"additionalProperties,omitzero"`
}

func (s shape) document() *document {
	d := s.render("#", map[*object]string{})
	d.Schema = "http://json-schema.org/draft-07/schema#"
	if s.object != nil {
		d.Title = s.object.name
	}
	return d
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1", "%", "%25")

// render returns the schema that will be at a place. Outer has the places of the structs around it.
func (s shape) render(at string, outer map[*object]string) *document {
	d := &document{Type: s.kind, Format: s.format}
	switch {
	case s.nullable && s.kind != "":
		s.nullable = false
		return &document{OneOf: []*document{{Type: "null"}, s.render(at+"/oneOf/1", outer)}}
	case s.kind == "array":
		d.Items = s.element.render(at+"/items", outer)
	case s.element != nil:
		d.Additional = s.element.render(at+"/additionalProperties", outer)
	case outer[s.object] != "":
		return &document{Ref: outer[s.object]}
	case s.object != nil:
		outer[s.object] = at
		defer delete(outer, s.object)
		d.Properties = map[string]*document{}
		for _, p := range s.object.properties {
			d.Properties[p.name] = p.render(at+"/properties/"+pointerEscapes.Replace(p.name), outer)
			if p.required {
				d.Required = append(d.Required, p.name)
			}
		}
		// A registry lets only a closed object gain a property.
		d.Additional = s.object.open
	}
	return d
}
