package jsonschema

import (
	"cmp"
	"encoding"
	stdjson "encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// A shape is the JSON that a Go type is written as. The libraries that derive a schema get some of
// the rules wrong, such as those for bytes, nil maps and marshalers, so good records would fail.
type shape struct {
	// kind is a type of JSON Schema. Empty means any value.
	kind     string
	nullable bool
	format   string
	// element is that of an array or a map.
	element *shape
	// object is set for a struct.
	object *object
}

// An object is what all uses of a struct share. It may contain itself.
type object struct {
	name       string
	properties []property
	// open means that a field gathers the other properties.
	open bool
}

type property struct {
	name string
	shape
	required bool
	// omissible means that it is not always written.
	omissible bool
}

// shapes has the structs that have been met.
type shapes map[reflect.Type]*object

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func isText(t reflect.Type) bool {
	return implements[encoding.TextMarshaler](t) || implements[encoding.TextAppender](t)
}

// of returns the shape of t. The outer types are the pointers, slices and maps that t is directly in.
func (seen shapes) of(t reflect.Type, outer ...reflect.Type) (s shape, err error) {
	kind := t.Kind()
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Time]():
		return shape{kind: "string", format: "date-time"}, nil
	case t == reflect.TypeFor[stdjson.Number]():
		return shape{kind: "number"}, nil
	case kind == reflect.Interface, slices.Contains(outer, t),
		implements[json.Marshaler](t), implements[json.MarshalerTo](t), implements[json.Unmarshaler](t):
		return shape{nullable: true}, nil
	case isText(t):
		return shape{kind: "string"}, nil
	case implements[encoding.TextUnmarshaler](t):
		return shape{nullable: true}, nil // It is read in one way and written in another.
	case kind == reflect.Pointer:
		s, err = seen.of(t.Elem(), append(outer, t)...)
		s.nullable = true
		return s, err
	case kind == reflect.Bool:
		return shape{kind: "boolean"}, nil
	case zero.CanInt(), zero.CanUint():
		return shape{kind: "integer"}, nil
	case zero.CanFloat():
		return shape{kind: "number"}, nil
	case kind == reflect.String:
		return shape{kind: "string"}, nil
	case kind == reflect.Struct:
		s.kind = "object"
		s.object, err = seen.object(t)
		return s, err
	case kind != reflect.Slice && kind != reflect.Array && kind != reflect.Map:
		return s, fmt.Errorf("JSON has no form for the type %v", t)
	}
	element, err := seen.of(t.Elem(), append(outer, t)...)
	switch {
	case kind == reflect.Map:
		return shape{kind: "object", nullable: true, element: &element}, err
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && element.kind == "integer":
		return shape{kind: "string", nullable: true}, nil // It is base64.
	}
	return shape{kind: "array", nullable: kind == reflect.Slice, element: &element}, err
}

// An embedding is a struct whose fields count as those of an outer one.
type embedding struct {
	t     reflect.Type
	depth int
	// optional means that it is behind a pointer.
	optional bool
}

func (seen shapes) object(t reflect.Type) (*object, error) {
	if o := seen[t]; o != nil {
		return o, nil
	}
	o := &object{name: t.Name()}
	seen[t] = o
	depths := map[string]int{}
	structs := []embedding{{t: t}}
	for i := 0; i < len(structs); i++ {
		in := structs[i]
		for f := range in.t.Fields() {
			tag := f.Tag.Get("json")
			options := strings.Split(tag, ",")
			inner, pointer := f.Type, f.Type.Kind() == reflect.Pointer
			if pointer {
				inner = inner.Elem()
			}
			embedded := f.Anonymous && inner.Kind() == reflect.Struct
			inline := slices.ContainsFunc(options[1:], func(o string) bool { return o == "inline" || o == "embed" || o == "unknown" })
			switch name := cmp.Or(options[0], f.Name); {
			case tag == "-", !f.IsExported() && !embedded:
			case inline && inner.Kind() != reflect.Struct:
				o.open = true
			case inline, embedded && options[0] == "":
				if !slices.ContainsFunc(structs, func(e embedding) bool { return e.t == inner }) {
					structs = append(structs, embedding{inner, in.depth + 1, in.optional || pointer})
				}
			default:
				p, err := seen.property(name, f.Type, options[1:], in.optional)
				if err != nil {
					return nil, fmt.Errorf("field %q: %w", name, err)
				}
				o.add(p, in.depth, depths)
			}
		}
	}
	return o, nil
}

// add takes the fields from the outermost in, and the first of a name hides the deeper ones.
func (o *object) add(p property, depth int, depths map[string]int) {
	first, taken := depths[p.name]
	if !taken {
		depths[p.name] = depth
		o.properties = append(o.properties, p)
	} else if first == depth {
		// Of rivals at one depth, either or none is written.
		i := slices.IndexFunc(o.properties, func(q property) bool { return q.name == p.name })
		o.properties[i] = property{name: p.name, shape: shape{nullable: true}, omissible: true}
	}
}

func (seen shapes) property(name string, t reflect.Type, options []string, optional bool) (p property, err error) {
	p = property{name: name, omissible: optional}
	p.shape, err = seen.of(t)
	for _, option := range options {
		switch {
		case option == "omitempty", option == "omitzero":
			p.omissible = true
		case option == "string" && (p.kind == "integer" || p.kind == "number" || p.kind == "boolean"):
			p.kind = "string"
		case strings.HasPrefix(option, "format:"):
			p.shape = shape{nullable: true}
		}
	}
	p.required = !p.omissible && t.Kind() != reflect.Pointer && t.Kind() != reflect.Interface
	return p, err
}
