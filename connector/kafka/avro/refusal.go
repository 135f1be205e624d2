package avro

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/avro"
)

// A fitted schema has the logical type refusing where some of the writer's values have no place in
// the Go type. The node's properties say why.
const (
	refusing = "weir-refusing"
	// reasonProperty refuses all of the node's values.
	reasonProperty = "reason"
	// symbolsProperty refuses those of an enum that it does not list.
	symbolsProperty = "known"
	fieldProperty   = "field"
)

// refusal returns a node that matches w, and fails to decode for the reason.
func (f *fitter) refusal(w *node, reason error) node {
	w = f.follow(w)
	n := node{Type: w.Type, Size: w.Size, Symbols: w.Symbols}
	switch w.Type {
	case "union":
		for i := range w.Branches {
			n.Branches = append(n.Branches, f.refusal(&w.Branches[i], reason))
		}
		return n
	case "record":
		n.Fields = []avro.SchemaField{}
	case "array":
		n.Items = new(f.refusal(w.Items, reason))
	case "map":
		n.Values = new(f.refusal(w.Values, reason))
	}
	n.LogicalType, n.Props = refusing, map[string]any{reasonProperty: reason.Error()}
	return f.rename(n, w)
}

const paddingNamespace = "weir.padding"

// pad returns the schema of root with a third branch in each of the unions, which leaves the
// writer's bytes as they are. In a union of two, the library turns null into a zero without asking.
func pad(root *node, unions []*node) (*avro.Schema, error) {
	for _, union := range unions {
		union.Branches = append(union.Branches, node{Type: "fixed", Namespace: paddingNamespace, Name: "Unused", Size: 1})
	}
	return root.Schema(javaNames)
}

// refuseNewSymbols adds the writer's other symbols to an enum, as ones that fail to decode.
func refuseNewSymbols(enum node, w *node) node {
	known := enum.Symbols
	for _, symbol := range w.Symbols {
		if !slices.Contains(known, symbol) {
			enum.Symbols = append(slices.Clip(enum.Symbols), symbol)
			enum.LogicalType, enum.Props = refusing, map[string]any{symbolsProperty: known}
		}
	}
	return enum
}

// nameRefusals lets the refusals in a field's type name the field.
func nameRefusals(n *node, field string) {
	if n == nil {
		return
	}
	if n.LogicalType == refusing {
		n.Props[fieldProperty] = field
	}
	nameRefusals(n.Items, field)
	nameRefusals(n.Values, field)
	for i := range n.Branches {
		nameRefusals(&n.Branches[i], field)
	}
}

// refuse is the library's callback for the values of a refusing node.
func refuse(v any, n *node) (any, error) {
	reason, _ := n.Props[reasonProperty].(string)
	if known, ok := n.Props[symbolsProperty].([]any); ok {
		if slices.Contains(known, v) {
			return nil, avro.ErrSkipCustomType
		}
		reason = fmt.Sprintf("the reader's enum lacks the symbol %q; add it, or give the enum a default", v)
	}
	if field, ok := n.Props[fieldProperty]; ok {
		return nil, fmt.Errorf("field %q: %s", field, reason)
	}
	return nil, errors.New(reason)
}
