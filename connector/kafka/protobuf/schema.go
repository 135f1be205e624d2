package protobuf

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"

	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/weir/weir/connector/kafka/registry"
)

// builtIn matches the imports that a registry has without a reference.
var builtIn = regexp.MustCompile(`^(google/protobuf|google/type|confluent)/`)

// schemaOf returns a file as a descriptor in base64, which a registry takes in place of its text.
func schemaOf(file protoreflect.FileDescriptor, done map[string]registry.Schema) (registry.Schema, error) {
	if schema, ok := done[file.Path()]; ok {
		return schema, nil
	}
	if file.IsPlaceholder() {
		return registry.Schema{}, fmt.Errorf("the program has no generated code for the import %q; generate it under that path", file.Path())
	}
	descriptor := protodesc.ToFileDescriptorProto(file)
	dropDefaultJSONNames(descriptor.GetMessageType())
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(descriptor)
	if err != nil {
		return registry.Schema{}, err
	}
	schema := registry.Schema{Type: registry.Protobuf, Text: base64.StdEncoding.EncodeToString(data)}
	for i := range file.Imports().Len() {
		imported := file.Imports().Get(i)
		if builtIn.MatchString(imported.Path()) {
			continue
		}
		referenced, err := schemaOf(imported.FileDescriptor, done)
		if err != nil {
			return schema, err
		}
		schema.References = append(schema.References, registry.Reference{Name: imported.Path(), Schema: referenced})
	}
	done[file.Path()] = schema
	return schema, nil
}

var afterUnderscore = regexp.MustCompile(`_+.?`)

// dropDefaultJSONNames removes what protoc adds for Go. With it the schema would differ from the
// one that other languages register for the same file.
func dropDefaultJSONNames(messages []*descriptorpb.DescriptorProto) {
	capital := func(s string) string { return strings.ToUpper(strings.TrimLeft(s, "_")) }
	for _, m := range messages {
		for _, f := range m.GetField() {
			if f.GetJsonName() == afterUnderscore.ReplaceAllStringFunc(f.GetName(), capital) {
				f.JsonName = nil
			}
		}
		dropDefaultJSONNames(m.GetNestedType())
	}
}

// parse takes both forms of a schema. The text of a file is never valid base64.
func parse(name, text string) (*descriptorpb.FileDescriptorProto, error) {
	if data, err := base64.StdEncoding.DecodeString(text); err == nil {
		file := new(descriptorpb.FileDescriptorProto)
		return file, proto.Unmarshal(data, file)
	}
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(name, strings.NewReader(text), handler)
	if err != nil {
		return nil, err
	}
	result, err := parser.ResultFromAST(tree, false, handler)
	if err != nil {
		return nil, err
	}
	return result.FileDescriptorProto(), nil
}
