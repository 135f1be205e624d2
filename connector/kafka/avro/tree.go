package avro

import (
	"strings"

	"github.com/twmb/avro"
)

type node = avro.SchemaNode

// A tree is a schema whose references to named types can be followed.
type tree struct {
	root *node
	// definitions has the node that each reference names.
	definitions map[*node]*node
}

func newTree(schema *avro.Schema) tree {
	t := tree{schema.Root(), map[*node]*node{}}
	named := map[string]*node{}
	var visit func(n *node, namespace string)
	visit = func(n *node, namespace string) {
		switch n.Type {
		case "record", "error", "enum", "fixed":
			name := fullName(n)
			named[name] = n
			for i := range n.Fields {
				visit(&n.Fields[i].Type, name[:strings.LastIndexByte(name, '.')+1])
			}
		case "array":
			visit(n.Items, namespace)
		case "map":
			visit(n.Values, namespace)
		case "union":
			for i := range n.Branches {
				visit(&n.Branches[i], namespace)
			}
		default:
			if definition := named[namespace+n.Type]; definition != nil {
				t.definitions[n] = definition
			} else {
				t.definitions[n] = named[strings.TrimPrefix(n.Type, ".")]
			}
		}
	}
	visit(t.root, "")
	return t
}

func (t tree) follow(n *node) *node {
	if definition := t.definitions[n]; definition != nil {
		return definition
	}
	return n
}

func fullName(n *node) string {
	if n.Namespace == "" || strings.Contains(n.Name, ".") {
		return n.Name
	}
	return n.Namespace + "." + n.Name
}

func shortName(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// logical returns a node's logical type, unless Avro says to ignore it.
func logical(n *node) string {
	if n.OkLogicalType() {
		return n.LogicalType
	}
	return ""
}

// describe names a type for an error.
func describe(n *node) string {
	switch {
	case logical(n) != "":
		return n.Type + " (" + n.LogicalType + ")"
	case n.Name != "":
		return n.Type + " " + fullName(n)
	}
	return n.Type
}
