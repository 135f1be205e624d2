package avro

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/avro"
)

// A readerSchema is the schema of a serde's Go type.
//
// The library resolves one schema against another, which is not enough to read into a Go type. It
// refuses an enum for a string, and takes microseconds for milliseconds. It also refuses a whole
// schema for one branch of a union or one symbol, where Avro refuses only the values that use it.
// So the reader's schema is first fitted to each writer's, and the library resolves against that.
type readerSchema struct {
	tree
	goType reflect.Type
	// derived means that the schema follows from the Go type, so its names and details are not the user's.
	derived bool
	// named means that the user has named the outermost record all the same.
	named bool
}

func (r readerSchema) resolve(writer *avro.Schema) (*avro.Schema, error) {
	f := fitter{reader: r, writer: newTree(writer), names: map[fitting]string{}}
	root, err := f.fit(r.root, f.writer.root, r.goType)
	if err != nil {
		return nil, err
	}
	if len(f.toPad) > 0 {
		padded, err := pad(f.writer.root, f.toPad)
		if err != nil {
			return nil, err
		}
		return r.resolve(padded)
	}
	fitted, err := root.Schema(javaNames, avro.CustomType{LogicalType: refusing, Decode: refuse})
	if err != nil {
		return nil, err
	}
	return avro.Resolve(writer, fitted)
}

// A fitter builds the reader's schema for one writer. Each named type of the result has a name of
// its own, since one type may be fitted in several ways, and has the writer's name as an alias.
type fitter struct {
	reader readerSchema
	writer tree
	// names has the records that are defined so far.
	names map[fitting]string
	count int
	// toPad has the writer's unions whose null cannot be refused as they are. See pad.
	toPad []*node
}

type fitting struct {
	reader, writer *node
	goType         reflect.Type
}

// fit returns the schema by which values written as w are read into t, whose own schema is r.
func (f *fitter) fit(r, w *node, t reflect.Type) (node, error) {
	r, w = f.reader.follow(r), f.follow(w)
	switch {
	case w.Namespace == paddingNamespace:
		return node{}, errors.New("it is corrupt: its union has no such branch")
	case w.Type == "union":
		return f.fitWriterUnion(r, w, t)
	case r.Type == "union":
		return f.fitReaderUnion(r, w, t)
	case w.Type == "null" && r.Type != "null":
		if f.reader.derived && holdsNull(t) {
			return node{Type: "null"}, nil
		}
		return node{}, fmt.Errorf("it is null, which Go's %v cannot hold; use a pointer", t)
	case r.Type == "record" && w.Type == "record":
		return f.fitRecord(r, w, t)
	case r.Type == "array" && w.Type == "array":
		items, err := f.fit(r.Items, w.Items, element(t))
		return node{Type: "array", Items: &items}, err
	case r.Type == "map" && w.Type == "map":
		values, err := f.fit(r.Values, w.Values, element(t))
		return node{Type: "map", Values: &values}, err
	}
	return f.fitScalar(r, w, indirect(t))
}

// follow also takes the reader's nodes, which stand in for the writer's in a field that it lacks.
func (f *fitter) follow(w *node) *node { return f.reader.follow(f.writer.follow(w)) }

// try is fit, but forgets what a failure has defined.
func (f *fitter) try(r, w *node, t reflect.Type) (node, error) {
	before := maps.Clone(f.names)
	fitted, err := f.fit(r, w, t)
	if err != nil {
		f.names = before
	}
	return fitted, err
}

// rename gives n a new name, under which it matches w.
func (f *fitter) rename(n node, w *node) node {
	if n.Type == "record" || n.Type == "enum" || n.Type == "fixed" {
		f.count++
		n.Name, n.Namespace, n.Aliases = "_"+strconv.Itoa(f.count), "", []string{fullName(w)}
	}
	return n
}

func namesMatch(r, w *node) bool {
	same := func(name string) bool { return shortName(name) == shortName(w.Name) }
	return same(r.Name) || slices.ContainsFunc(r.Aliases, same)
}

func (f *fitter) fitReaderUnion(r, w *node, t reflect.Type) (fitted node, err error) {
	err = fmt.Errorf("it is %s, which the reader's union lacks", describe(w))
	// A branch of the writer's own type goes before a promotion.
	for _, exact := range []bool{true, false} {
		for i := range r.Branches {
			branch := f.reader.follow(&r.Branches[i])
			if (branch.Type == w.Type) != exact || (branch.Type == "null") != (w.Type == "null") {
				continue
			}
			fitted, failure := f.try(branch, w, t)
			if failure == nil {
				return fitted, nil
			}
			if exact || len(r.Branches) <= 2 {
				err = failure
			}
		}
	}
	return node{}, err
}

func (f *fitter) fitWriterUnion(r, w *node, t reflect.Type) (node, error) {
	union := node{Type: "union"}
	var failure error
	usable := false
	for i := range w.Branches {
		branch := f.follow(&w.Branches[i])
		fitted, err := node{}, f.checkBranchName(r, w, branch)
		if err == nil {
			fitted, err = f.try(r, branch, t)
		}
		if err != nil {
			fitted = f.refusal(branch, err)
		}
		if branch.Type != "null" {
			failure, usable = cmp.Or(failure, err), usable || err == nil
		} else if err != nil && len(w.Branches) == 2 && !slices.Contains(f.toPad, w) {
			f.toPad = append(f.toPad, w)
		}
		// Several may be promoted to one type, which a union may have only once.
		twin := slices.IndexFunc(union.Branches, func(n node) bool { return n.Type == fitted.Type && n.Name == fitted.Name })
		if twin < 0 {
			union.Branches = append(union.Branches, fitted)
		} else if union.Branches[twin].LogicalType != fitted.LogicalType {
			return node{}, fmt.Errorf("several branches of its union are read as %s, with different meanings", fitted.Type)
		}
	}
	if failure != nil && !usable {
		return node{}, failure
	}
	return union, nil
}

// checkBranchName keeps a struct from taking each of a union's records, which only names tell apart.
func (f *fitter) checkBranchName(r, union, branch *node) error {
	isRecord := func(n *node) bool { return n.Type == "record" }
	records := 0
	for i := range union.Branches {
		if isRecord(f.follow(&union.Branches[i])) {
			records++
		}
	}
	if !f.reader.derived || !isRecord(branch) || records < 2 {
		return nil
	}
	if r.Type == "union" {
		r = f.reader.follow(&r.Branches[len(r.Branches)-1]) // A pointer is a union of null and its type.
	}
	if isRecord(r) && !namesMatch(r, branch) {
		return fmt.Errorf("it is %s, and not %s; use avro.Name, or the tag type-alias", describe(branch), r.Name)
	}
	return nil
}

func (f *fitter) fitRecord(r, w *node, t reflect.Type) (node, error) {
	key := fitting{r, w, indirect(t)}
	if name, ok := f.names[key]; ok {
		return node{Type: name}, nil
	}
	nameCounts := !f.reader.derived || f.reader.named && r == f.reader.root
	if nameCounts && !namesMatch(r, w) {
		return node{}, fmt.Errorf("it is %s, and not %s; if it was renamed, give the schema an alias", describe(w), fullName(r))
	}
	record := f.rename(node{Type: "record", Fields: []avro.SchemaField{}}, w)
	f.names[key] = record.Name
	types := goFields(t)
	shared := false
	for i := range r.Fields {
		own := &r.Fields[i]
		field, err := f.fitField(own, r, w, cmp.Or(types[own.Name], anyType))
		if err != nil {
			return node{}, fmt.Errorf("field %q: %w", own.Name, err)
		}
		record.Fields = append(record.Fields, field)
		shared = shared || !field.HasDefault
	}
	if !shared && !namesMatch(r, w) {
		return node{}, fmt.Errorf("it is %s, which has no field in common with Go's %v", describe(w), t)
	}
	return record, nil
}

func (f *fitter) fitField(own *avro.SchemaField, r, w *node, t reflect.Type) (field avro.SchemaField, err error) {
	field = avro.SchemaField{Name: own.Name, Aliases: own.Aliases}
	for _, name := range append([]string{own.Name}, own.Aliases...) {
		if i := indexOfField(w, name); i >= 0 {
			field.Type, err = f.fit(&own.Type, &w.Fields[i].Type, t)
			if err == nil {
				nameRefusals(&field.Type, own.Name)
			}
			return field, err
		}
	}
	fold := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
	for _, theirs := range w.Fields {
		if fold(theirs.Name) == fold(own.Name) && indexOfField(r, theirs.Name) < 0 {
			return field, fmt.Errorf("the writer spells it %q; give the field that name or alias, as in `avro:%q`", theirs.Name, theirs.Name)
		}
	}
	if !own.HasDefault {
		return field, errors.New("the writer lacks it; correct its name, make it a pointer, or give it a default")
	}
	field.Default, field.HasDefault = own.Default, true
	field.Type, err = f.fit(&own.Type, &own.Type, t)
	return field, err
}

func indexOfField(record *node, name string) int {
	return slices.IndexFunc(record.Fields, func(f avro.SchemaField) bool { return f.Name == name })
}
