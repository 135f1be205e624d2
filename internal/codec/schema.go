package codec

import (
	"fmt"
	"strings"
)

// A Kind is the outermost shape of a [Schema].
type Kind string

// The kinds. Each comment names the fields of Schema that go with the kind. The
// package overview gives the bytes.
const (
	KindBool      Kind = "bool"
	KindInt       Kind = "int"     // Bits
	KindUint      Kind = "uint"    // Bits
	KindFloat     Kind = "float"   // Bits
	KindComplex   Kind = "complex" // Bits
	KindString    Kind = "string"
	KindBytes     Kind = "bytes"
	KindByteArray Kind = "bytearray" // Len
	KindTime      Kind = "time"
	KindArray     Kind = "array"   // Len, Elem
	KindStruct    Kind = "struct"  // Fields
	KindSlice     Kind = "slice"   // Elem
	KindMap       Kind = "map"     // Key, Elem
	KindPointer   Kind = "pointer" // Elem
	KindAny       Kind = "any"
	KindBinary    Kind = "binary" // Name of a type stored by MarshalBinary
	KindText      Kind = "text"   // Name of a type stored by MarshalText
	KindGob       Kind = "gob"    // Name of a type stored by GobEncode
	KindCustom    Kind = "custom" // Name, Version
	KindRef       Kind = "ref"    // ID of the schema that it stands for
)

// kinds has no entry for the opaque ops, which know their own kind.
var kinds = map[op]Kind{
	opBool: KindBool, opInt: KindInt, opUint: KindUint, opFloat: KindFloat, opComplex: KindComplex,
	opString: KindString, opBytes: KindBytes, opByteArray: KindByteArray, opTime: KindTime,
	opArray: KindArray, opStruct: KindStruct, opSlice: KindSlice, opMap: KindMap, opPointer: KindPointer,
	opDynamic: KindAny,
}

// A Schema describes a stored type by its structure, and is enough to take the
// stored bytes apart. Only marshalers and custom types are known by name. It is
// plain data, and can itself be stored by [For] or as JSON.
//
// A schema is a tree. A recursive type is spelled out once, with an ID, and its
// later occurrences are of kind [KindRef].
type Schema struct {
	Kind Kind `json:"kind"`
	ID   int  `json:"id,omitzero"`
	// Nullable is set if a value may be stored as nil. A pointer wraps a
	// nullable Elem in an array of one, to keep the two nils apart.
	Nullable bool    `json:"nullable,omitzero"`
	Bits     int     `json:"bits,omitzero"`
	Len      int     `json:"len,omitzero"`
	Name     string  `json:"name,omitzero"`
	Version  int     `json:"version,omitzero"`
	Key      *Schema `json:"key,omitzero"`
	Elem     *Schema `json:"elem,omitzero"`
	Fields   []Field `json:"fields,omitzero"`
}

// A Field is one stored field of a struct.
type Field struct {
	Name string `json:"name"`
	Type Schema `json:"type"`
}

func describe(root *node) Schema {
	d := describer{open: map[*node]bool{}, ids: map[*node]int{}}
	return *d.schema(root)
}

type describer struct {
	open map[*node]bool // the nodes between the root and here
	ids  map[*node]int  // the nodes that were found inside themselves
}

func (d *describer) schema(n *node) *Schema {
	if n == nil {
		return nil
	}
	if d.open[n] && d.ids[n] == 0 {
		d.ids[n] = len(d.ids) + 1
	}
	if id := d.ids[n]; id != 0 {
		return &Schema{Kind: KindRef, ID: id, Nullable: n.nullable}
	}
	d.open[n] = true
	defer delete(d.open, n)

	s := &Schema{Kind: kinds[n.op], Nullable: n.nullable, Len: n.len, Key: d.schema(n.key), Elem: d.schema(n.elem)}
	switch n.op {
	case opInt, opUint, opFloat, opComplex:
		s.Bits = 8 * int(n.size)
	case opMarshaler, opCustom:
		s.Kind = n.opaque.kind
		s.Name = n.opaque.Name
		s.Version = n.opaque.Version
	}
	for _, f := range n.fields {
		s.Fields = append(s.Fields, Field{Name: f.name, Type: *d.schema(f.node)})
	}
	s.ID = d.ids[n]
	return s
}

// String returns s in a form close to Go's. A recursive type is labelled, as in
// #1=struct{Next *#1}.
func (s Schema) String() string {
	var b strings.Builder
	writeSchema(&b, &s)
	return b.String()
}

func writeSchema(b *strings.Builder, s *Schema) {
	if s == nil || s.Kind == "" {
		b.WriteString("invalid")
		return
	}
	if s.ID != 0 && s.Kind != KindRef {
		fmt.Fprintf(b, "#%d=", s.ID)
	}
	switch s.Kind {
	case KindInt, KindUint, KindFloat, KindComplex:
		fmt.Fprintf(b, "%s%d", s.Kind, s.Bits)
	case KindBytes:
		b.WriteString("[]byte")
	case KindByteArray:
		fmt.Fprintf(b, "[%d]byte", s.Len)
	case KindTime:
		b.WriteString("time.Time")
	case KindArray:
		fmt.Fprintf(b, "[%d]", s.Len)
		writeSchema(b, s.Elem)
	case KindSlice:
		b.WriteString("[]")
		writeSchema(b, s.Elem)
	case KindMap:
		b.WriteString("map[")
		writeSchema(b, s.Key)
		b.WriteString("]")
		writeSchema(b, s.Elem)
	case KindPointer:
		b.WriteString("*")
		writeSchema(b, s.Elem)
	case KindStruct:
		b.WriteString("struct{")
		for i := range s.Fields {
			if i > 0 {
				b.WriteString("; ")
			}
			b.WriteString(s.Fields[i].Name + " ")
			writeSchema(b, &s.Fields[i].Type)
		}
		b.WriteString("}")
	case KindBinary, KindText, KindGob:
		fmt.Fprintf(b, "%s(%s)", s.Kind, s.Name)
	case KindCustom:
		fmt.Fprintf(b, "custom(%s v%d)", s.Name, s.Version)
	case KindRef:
		fmt.Fprintf(b, "#%d", s.ID)
	default:
		b.WriteString(string(s.Kind))
	}
}
