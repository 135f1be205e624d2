package avro

import (
	"cmp"
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

var anyType = reflect.TypeFor[any]()

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// element returns the type of the items of an array, or the values of a map.
func element(t reflect.Type) reflect.Type {
	switch t = indirect(t); t.Kind() {
	case reflect.Slice, reflect.Array, reflect.Map:
		return t.Elem()
	}
	return anyType
}

func holdsNull(t reflect.Type) bool {
	return slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Interface, reflect.Slice, reflect.Map}, t.Kind())
}

func isText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func isRecord(t reflect.Type) bool { return t.Kind() == reflect.Struct && !isText(t) }

// goFields returns the types of a struct's fields by their names in Avro, with those of the
// structs that it embeds.
func goFields(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	structs := []reflect.Type{indirect(t)}
	for i := 0; i < len(structs) && structs[i].Kind() == reflect.Struct; i++ {
		for f := range structs[i].Fields() {
			tag := f.Tag.Get("avro")
			parts := strings.Split(tag, ",")
			name, inner := cmp.Or(parts[0], f.Name), indirect(f.Type)
			switch {
			case tag == "-":
			case inner.Kind() == reflect.Struct && (f.Anonymous && parts[0] == "" || slices.Contains(parts[1:], "inline")):
				if !slices.Contains(structs, inner) {
					structs = append(structs, inner)
				}
			case f.IsExported() && fields[name] == nil:
				fields[name] = f.Type
			}
		}
	}
	return fields
}

// checkGoType returns where a given schema and the Go type disagree. The library would find some
// of that only in each record, and would leave a misspelt field at zero.
func (r readerSchema) checkGoType() error {
	return typeCheck{r.tree, map[typedNode]bool{}}.check(r.root, r.goType)
}

type typedNode struct {
	n *node
	t reflect.Type
}

type typeCheck struct {
	tree
	seen map[typedNode]bool
}

func (c typeCheck) check(n *node, t reflect.Type) error {
	n = c.follow(n)
	if c.seen[typedNode{n, t}] || indirect(t).Kind() == reflect.Interface {
		return nil
	}
	c.seen[typedNode{n, t}] = true
	switch kind := indirect(t).Kind(); {
	case n.Type == "null":
		if !holdsNull(t) {
			return fmt.Errorf("it may be null, which Go's %v cannot hold; use a pointer", t)
		}
	case n.Type == "union":
		for i := range n.Branches {
			if err := c.check(&n.Branches[i], t); err != nil {
				return err
			}
		}
	case n.Type == "record" && kind == reflect.Struct:
		return c.checkFields(n, t)
	case n.Type == "array" && (kind == reflect.Slice || kind == reflect.Array):
		return c.check(n.Items, element(t))
	case n.Type == "map" && kind == reflect.Map:
		return c.check(n.Values, element(t))
	case n.Type == "record" && kind == reflect.Map:
	case n.Type == "record" || !canDecode(n, t):
		return fmt.Errorf("it is %s, which Go's %v cannot hold", describe(n), t)
	}
	return nil
}

func (c typeCheck) checkFields(record *node, t reflect.Type) error {
	fields := goFields(t)
	for i := range record.Fields {
		f := &record.Fields[i]
		if fields[f.Name] == nil {
			return fmt.Errorf("%v has no field for %q; give one the tag `avro:%q`", t, f.Name, f.Name)
		}
		if err := c.check(&f.Type, fields[f.Name]); err != nil {
			return fmt.Errorf("field %q: %w", f.Name, err)
		}
		delete(fields, f.Name)
	}
	if len(fields) > 0 {
		return fmt.Errorf("the schema lacks the fields %q of %v; correct their names, or tag them `avro:\"-\"`", slices.Sorted(maps.Keys(fields)), t)
	}
	return nil
}

// canDecode asks the library whether t takes a node's values, by decoding the one that is all zeros.
func canDecode(n *node, t reflect.Type) bool {
	schema, err := n.Schema(javaNames)
	if err != nil {
		return false
	}
	// Empty text is not valid for every type, and the same goes for bytes.
	picky := isText(indirect(t)) || indirect(t).Kind() == reflect.Array || logical(n) != ""
	if picky && (n.Type == "string" || n.Type == "bytes" || n.Type == "enum") {
		return true
	}
	_, err = schema.Decode(make([]byte, max(8, n.Size)), reflect.New(t).Interface())
	return err == nil
}
