package protobuf

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/weir/weir/connector/kafka/internal/wire"
	"github.com/weir/weir/connector/kafka/registry"
)

// writerTypes has the types of a writer's file and its imports. They are not linked by the
// library, which would need the built-in imports and every option.
type writerTypes struct {
	messages map[protoreflect.FullName]*descriptorpb.DescriptorProto
	enums    map[protoreflect.FullName]bool
}

// resolve judges each message of a writer's file against the reader's.
func resolve(writer registry.Schema, reader protoreflect.MessageDescriptor, aliases []string) (verdicts, error) {
	w := writerTypes{map[protoreflect.FullName]*descriptorpb.DescriptorProto{}, map[protoreflect.FullName]bool{}}
	var file *descriptorpb.FileDescriptorProto
	for _, ref := range append(wire.Imports(writer), registry.Reference{Name: "schema", Schema: writer}) {
		var err error
		file, err = parse(ref.Name, ref.Schema.Text)
		if err != nil {
			return nil, err
		}
		w.add(protoreflect.FullName(file.GetPackage()), file.GetMessageType(), file.GetEnumType())
	}

	all := verdicts{}
	var visit func(scope protoreflect.FullName, path []int, messages []*descriptorpb.DescriptorProto)
	visit = func(scope protoreflect.FullName, path []int, messages []*descriptorpb.DescriptorProto) {
		key := func(i int) string { return string(encodeIndexes(append(slices.Clip(path), i))) }
		for i, m := range messages {
			name := scope.Append(protoreflect.Name(m.GetName()))
			if name == reader.FullName() || slices.Contains(aliases, string(name)) {
				verdict := w.compare(name, reader, map[[2]protoreflect.FullName]bool{})
				for _, place := range places(messages, i, reader) {
					all[key(place)] = verdict
				}
			} else if _, taken := all[key(i)]; !taken {
				all[key(i)] = fmt.Errorf("it is a %s, and not a %s; if the message was renamed, use protobuf.Alias", name, reader.FullName())
			}
			visit(name, append(slices.Clip(path), i), m.GetNestedType())
		}
	}
	visit(protoreflect.FullName(file.GetPackage()), nil, file.GetMessageType())
	return all, nil
}

// places returns the indexes by which a writer may mean siblings[i]. Each map field adds a hidden
// sibling. Java's serializer may not count those, and a registry's text may move them.
func places(siblings []*descriptorpb.DescriptorProto, i int, reader protoreflect.MessageDescriptor) []int {
	rank := 0
	for _, m := range siblings[:i] {
		if !m.GetOptions().GetMapEntry() {
			rank++
		}
	}
	all := []int{i}
	if siblings[rank].GetOptions().GetMapEntry() {
		all = append(all, rank)
	}
	if parent, nested := reader.Parent().(protoreflect.MessageDescriptor); nested && parent.Messages().Len() == len(siblings) {
		ownRank := 0
		for j := range reader.Index() {
			if !parent.Messages().Get(j).IsMapEntry() {
				ownRank++
			}
		}
		hidesAny := slices.ContainsFunc(siblings, func(m *descriptorpb.DescriptorProto) bool { return m.GetOptions().GetMapEntry() })
		if ownRank == rank && hidesAny {
			all = append(all, reader.Index())
		}
	}
	return all
}

func (w writerTypes) add(scope protoreflect.FullName, messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto) {
	for _, e := range enums {
		w.enums[scope.Append(protoreflect.Name(e.GetName()))] = true
	}
	for _, m := range messages {
		name := scope.Append(protoreflect.Name(m.GetName()))
		w.messages[name] = m
		w.add(name, m.GetNestedType(), m.GetEnumType())
	}
}

// typeOf returns a field's kind, and the full name of its message or enum. The kind is zero for
// a type of a built-in import that the schema gives only by name.
func (w writerTypes) typeOf(scope protoreflect.FullName, f *descriptorpb.FieldDescriptorProto) (kind protoreflect.Kind, name protoreflect.FullName) {
	relative, absolute := strings.CutPrefix(f.GetTypeName(), ".")
	if absolute {
		scope = ""
	}
	for ; ; scope = scope.Parent() {
		name = protoreflect.FullName(strings.TrimPrefix(string(scope)+"."+relative, "."))
		if scope == "" || w.messages[name] != nil || w.enums[name] {
			break
		}
	}
	switch {
	case f.Type != nil:
		kind = protoreflect.Kind(f.GetType())
	case w.messages[name] != nil:
		kind = protoreflect.MessageKind
	case w.enums[name]:
		kind = protoreflect.EnumKind
	}
	return kind, name
}

// widenings has the other kinds that hold every value of a kind. Protobuf allows more, but cuts
// off what does not fit, and takes a field of another wire type for an unknown one.
var widenings = map[protoreflect.Kind][]protoreflect.Kind{
	protoreflect.BoolKind:    {protoreflect.Int32Kind, protoreflect.Int64Kind, protoreflect.Uint32Kind, protoreflect.Uint64Kind},
	protoreflect.EnumKind:    {protoreflect.Int32Kind, protoreflect.Int64Kind},
	protoreflect.Int32Kind:   {protoreflect.Int64Kind, protoreflect.EnumKind},
	protoreflect.Uint32Kind:  {protoreflect.Int64Kind, protoreflect.Uint64Kind},
	protoreflect.Sint32Kind:  {protoreflect.Sint64Kind},
	protoreflect.StringKind:  {protoreflect.BytesKind},
	protoreflect.BytesKind:   {protoreflect.StringKind},
	protoreflect.MessageKind: {protoreflect.BytesKind},
}

// compare returns why the reader would misread the writer's message of a name.
func (w writerTypes) compare(message protoreflect.FullName, reader protoreflect.MessageDescriptor, seen map[[2]protoreflect.FullName]bool) error {
	pair := [2]protoreflect.FullName{message, reader.FullName()}
	if seen[pair] {
		return nil
	}
	seen[pair] = true
	for _, f := range w.messages[message].GetField() {
		own := reader.Fields().ByNumber(protoreflect.FieldNumber(f.GetNumber()))
		if own == nil {
			continue
		}
		mismatch := func(written, read string) error {
			return fmt.Errorf("field %d of %s is written as %s, but %s is %s; generate the Go type from the writer's schema",
				f.GetNumber(), message, written, own.FullName(), read)
		}
		if f.GetLabel() == descriptorpb.FieldDescriptorProto_LABEL_REPEATED && own.Cardinality() != protoreflect.Repeated {
			return mismatch("repeated", "not")
		}
		kind, name := w.typeOf(message, f)
		switch {
		case w.messages[name] != nil && own.Message() != nil:
			if err := w.compare(name, own.Message(), seen); err != nil {
				return err
			}
		case kind == 0 || kind == protoreflect.MessageKind && own.Message() != nil:
			// Only the name of a built-in type is known.
			if string(name) != typeName(own) {
				return mismatch(string(name), typeName(own))
			}
		case kind != own.Kind() && !slices.Contains(widenings[kind], own.Kind()):
			return mismatch(kind.String(), typeName(own))
		}
	}
	return nil
}

func typeName(f protoreflect.FieldDescriptor) string {
	switch {
	case f.Message() != nil:
		return string(f.Message().FullName())
	case f.Enum() != nil:
		return string(f.Enum().FullName())
	}
	return f.Kind().String()
}
