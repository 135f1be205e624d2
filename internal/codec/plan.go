package codec

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/codec/custom"
)

// An op says how a node is stored.
type op uint8

const (
	opBool op = iota
	opInt
	opUint
	opFloat
	opComplex
	opString
	opBytes
	opByteArray
	opTime
	opArray
	opStruct
	opSlice
	opMap
	opPointer
	opDynamic
	opMarshaler
	opCustom
)

// A node is the plan for one type. The nodes of a recursive type form a cycle.
type node struct {
	op       op
	nullable bool // nil is a value of the type
	// exposed is set if coding a value shows its address to code that may keep
	// it, so that the value must not be on a stack.
	exposed bool
	size    uintptr // of a value in memory
	minLen  int     // a lower bound on the length of a value's encoding
	len     int     // of an array
	typ     reflect.Type

	fields    []field
	skipped   string // the first field of a struct that is tagged to be left out
	key, elem *node
	// texts are the offsets of the strings in a value.
	texts []uintptr

	zones   *zoneCache // opTime
	sorters *sync.Pool // opMap
	opaque  *opaque    // opMarshaler, opCustom
}

type field struct {
	name   string
	offset uintptr
	node   *node
}

// protoMessage recognises generated messages without importing protobuf.
type protoMessage interface{ ProtoMessage() }

type compiler struct {
	customs custom.Set
	nodes   map[reflect.Type]*node
}

func compile(t reflect.Type, customs []Custom) (*node, error) {
	rules := make([]custom.Rule, len(customs))
	for i, c := range customs {
		rules[i] = custom.Rule(c)
	}
	set, err := custom.NewSet(rules)
	if err != nil {
		return nil, err
	}
	c := compiler{customs: set, nodes: map[reflect.Type]*node{}}
	root, err := c.node(t)
	if err != nil {
		return nil, err
	}
	// Only now are the nodes of recursive types complete.
	for _, n := range c.nodes {
		n.measure()
	}
	return root, nil
}

func newNode(t reflect.Type) *node {
	n := &node{typ: t, size: t.Size(), texts: erased.TextOffsets(t)}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Chan, reflect.Func:
		n.nullable = true
	}
	return n
}

func (c *compiler) node(t reflect.Type) (*node, error) {
	if n, ok := c.nodes[t]; ok {
		return n, nil
	}
	n := newNode(t)
	c.nodes[t] = n

	coder, err := c.customs.Find(t)
	if err != nil {
		return nil, err
	}
	if coder != nil {
		n.op, n.opaque = opCustom, newOpaque(t, KindCustom, coder)
		return n, nil
	}
	if custom.Declares[protoMessage](t) {
		return nil, fmt.Errorf("%v is a protocol buffer; hold it by pointer and pass proto.Codec() from package codec/proto", t)
	}
	// Raw bytes are exact and cost nothing, which a marshaler may not match:
	// that of net.IP, for one, turns four bytes into sixteen.
	if t != timeType && !c.holdsBytes(t) {
		if o := findMarshaler(t); o != nil {
			n.op, n.opaque = opMarshaler, o
			return n, nil
		}
	}
	return n, c.structure(n)
}

// structure plans n by the shape of its type.
func (c *compiler) structure(n *node) (err error) {
	t := n.typ
	if op, ok := scalarOp(t); ok {
		n.op = op
		return nil
	}
	switch t.Kind() {
	case reflect.Struct:
		if isTime(t) {
			n.op, n.zones = opTime, new(zoneCache)
			return nil
		}
		n.op = opStruct
		return c.fields(n)
	case reflect.Array:
		n.op, n.len = opArray, t.Len()
		if c.holdsBytes(t) {
			n.op = opByteArray
			return nil
		}
	case reflect.Slice:
		n.op = opSlice
		if c.holdsBytes(t) {
			n.op = opBytes
			return nil
		}
	case reflect.Map:
		if !equalsItsCopy(t.Key()) {
			return fmt.Errorf("a map key of type %v would not equal its decoded copy; "+
				"key the map by a string or an integer, such as a time's UnixNano", t.Key())
		}
		n.op, n.sorters = opMap, newSorterPool(t)
		n.key, err = c.node(t.Key())
		if err != nil {
			return at("[key]", err)
		}
	case reflect.Pointer:
		n.op = opPointer
		n.elem, err = c.node(t.Elem())
		return err
	case reflect.Interface:
		if t.NumMethod() == 0 {
			n.op = opDynamic
			return nil
		}
		return fmt.Errorf("%v is an interface with methods, so the type of its value would be lost; "+
			"use a concrete type, a struct with a pointer for each case, or codec.Versioned", t)
	default:
		return fmt.Errorf("%v means nothing outside this process; skip the field with the tag `codec:\"-\"`", t)
	}
	n.elem, err = c.node(t.Elem())
	return at("[]", err)
}

var errUnexported = errors.New("the field is unexported; export it, skip it with the tag `codec:\"-\"`, " +
	"or store the struct with codec.Versioned")

func (c *compiler) fields(n *node) error {
	for f := range n.typ.Fields() {
		if skipped(f) {
			n.skipped = cmp.Or(n.skipped, f.Name)
		}
		if f.Name == "_" || skipped(f) {
			continue
		}
		if !f.IsExported() && !embedsStruct(f) {
			return at("."+f.Name, errUnexported)
		}
		child, err := c.node(f.Type)
		if err != nil {
			return at("."+f.Name, err)
		}
		n.fields = append(n.fields, field{name: f.Name, offset: f.Offset, node: child})
	}
	return nil
}

// holdsBytes reports whether t is a slice or array of bytes that have no coding
// of their own.
func (c *compiler) holdsBytes(t reflect.Type) bool {
	if (t.Kind() != reflect.Slice && t.Kind() != reflect.Array) || t.Elem().Kind() != reflect.Uint8 {
		return false
	}
	elem, err := c.node(t.Elem())
	return err == nil && elem.op == opUint
}

// skippedField names a field below n that is tagged to be left out, or returns "".
func (n *node) skippedField(seen map[*node]bool) string {
	if n == nil || seen[n] {
		return ""
	}
	seen[n] = true
	if n.skipped != "" {
		return fmt.Sprintf("%v.%s", n.typ, n.skipped)
	}
	name := cmp.Or(n.key.skippedField(seen), n.elem.skippedField(seen))
	for _, f := range n.fields {
		name = cmp.Or(name, f.node.skippedField(seen))
	}
	return name
}

// measure sets minLen and exposed. It follows only what is held by value, and
// so meets no cycle.
func (n *node) measure() {
	if n.minLen > 0 {
		return
	}
	n.minLen = 1
	switch n.op {
	case opByteArray:
		n.minLen += n.len
	case opArray:
		n.elem.measure()
		n.minLen += n.len * n.elem.minLen
		n.exposed = n.elem.exposed
	case opStruct:
		for _, f := range n.fields {
			f.node.measure()
			n.minLen += f.node.minLen
			n.exposed = n.exposed || f.node.exposed
		}
	case opMarshaler, opCustom:
		n.exposed = true
	}
}
