package codec

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/weir/weir/internal/codec/wire"
)

// A converter reads one stored value, and appends its new form.
type converter func(dst []byte, d *decoder, depth int) ([]byte, error)

// A planner builds the converter for one type, by walking it beside a schema.
type planner struct {
	matcher
	planned map[pairing]*converter // planned ends the walk of a recursive type.
	result  Upgrade
}

type pairing struct {
	now    *node
	stored *Schema
}

func upgrade(root *node, stored Schema, migrations []Migration, compile func(reflect.Type) (*node, error)) (Upgrade, error) {
	p := planner{matcher: newMatcher(&stored, migrations, compile), planned: map[pairing]*converter{}}
	if p.untouched(root, &stored) == nil {
		return Upgrade{}, nil
	}
	convert, err := p.plan(root, &stored, "")
	if err != nil {
		return Upgrade{Used: p.result.Used}, err
	}
	p.result.Convert = func(dst, src []byte) ([]byte, error) {
		return convert(dst, &decoder{Reader: wire.NewReader(src)}, 0)
	}
	return p.result, nil
}

func (p *planner) note(path, format string, args ...any) {
	change := fmt.Sprintf(format, args...)
	if path != "" {
		change = strings.TrimPrefix(path, ".") + ": " + change
	}
	p.result.Changes = append(p.result.Changes, change)
}

func (p *planner) plan(now *node, stored *Schema, path string) (converter, error) {
	stored = p.stored.Resolve(stored)
	if stored == nil {
		return nil, errors.New("the schema is incomplete")
	}
	slot, known := p.planned[pairing{now, stored}]
	if !known {
		slot = new(converter)
		p.planned[pairing{now, stored}] = slot
		var err error
		*slot, err = p.planNew(now, stored, path)
		if err != nil {
			return nil, err
		}
	}
	return func(dst []byte, d *decoder, depth int) ([]byte, error) {
		if depth > maxDepth {
			return nil, errors.New("the value is nested too deeply")
		}
		return (*slot)(dst, d, depth+1)
	}, nil
}

func (p *planner) planNew(now *node, stored *Schema, path string) (converter, error) {
	if i, old := p.find(now, stored); old != nil {
		p.note(path, "%v", p.migrations[i])
		p.result.Used = append(p.result.Used, i)
		return migrating(p.migrations[i], old, now), nil
	}
	refusal := p.untouched(now, stored)
	if refusal == nil {
		return copyValue, nil
	}
	if now.op == opPointer && !now.elem.nullable && !stored.Nullable {
		// Such a pointer is stored as what it points to.
		p.note(path, "made a pointer")
		return p.plan(now.elem, stored, path)
	}
	if kinds[now.op] != stored.Kind || now.len != stored.Len || now.nullable != stored.Nullable {
		return nil, refusal
	}
	switch now.op {
	case opStruct:
		return p.planStruct(now, stored, path)
	case opArray, opSlice:
		elem, err := p.plan(now.elem, stored.Elem, path+"[]")
		return orNil(repeating((*decoder).ArrayLen, wire.AppendArrayLen, elem)), at("[]", err)
	case opMap:
		// Changed keys could collide. Only a migration of the whole map can decide what happens then.
		if err := p.untouched(now.key, stored.Key); err != nil {
			return nil, at("[key]", err)
		}
		elem, err := p.plan(now.elem, stored.Elem, path+"[]")
		return orNil(repeating((*decoder).MapLen, wire.AppendMapLen, copyValue, elem)), at("[]", err)
	case opPointer:
		elem, err := p.plan(now.elem, stored.Elem, path)
		if err != nil {
			return nil, err
		}
		wasWrapped := p.stored.Resolve(stored.Elem).Nullable
		return orNil(func(dst []byte, d *decoder, depth int) ([]byte, error) {
			if wasWrapped {
				if err := d.Array(1); err != nil {
					return nil, err
				}
			}
			if now.elem.nullable {
				dst = wire.AppendArrayLen(dst, 1)
			}
			return elem(dst, d, depth)
		}), nil
	default:
		return nil, refusal
	}
}

func (p *planner) planStruct(now *node, stored *Schema, path string) (converter, error) {
	type source struct {
		index   int // index is that of the stored field, or -1 for a new field.
		convert converter
		zero    []byte
	}
	sources := make([]source, len(now.fields))
	var kept []int
	var added, dropped []string
	var refusal error // The walk goes on after the first refusal, to learn which migrations are used.
	for i, f := range now.fields {
		s := &sources[i]
		var err error
		s.index = slices.IndexFunc(stored.Fields, func(old Field) bool { return old.Name == f.name })
		if s.index < 0 {
			p.note(path+"."+f.name, "added")
			added = append(added, f.name)
			s.zero, err = f.node.append(nil, address(variable(f.node.typ)), 0)
		} else {
			kept = append(kept, s.index)
			s.convert, err = p.plan(f.node, &stored.Fields[s.index].Type, path+"."+f.name)
		}
		refusal = cmp.Or(refusal, at("."+f.name, err))
	}
	if refusal != nil {
		return nil, refusal
	}
	if len(kept) == 0 && len(stored.Fields) > 0 && len(now.fields) > 0 {
		return nil, fmt.Errorf("stored as %v, which has no field in common with %v", stored, describe(now))
	}
	for _, old := range stored.Fields {
		if !slices.ContainsFunc(now.fields, func(f field) bool { return f.name == old.Name }) {
			p.note(path+"."+old.Name, "dropped")
			dropped = append(dropped, old.Name)
			p.result.Loses = true
		}
	}
	if len(added) > 0 && len(dropped) > 0 {
		p.result.Renames = append(p.result.Renames, fmt.Sprintf("%v, stored as %v, has lost field %s and gained %s, which looks like a rename",
			now.typ, stored, strings.Join(dropped, ", "), strings.Join(added, ", ")))
	}
	if len(p.result.Changes) == 0 && !slices.IsSorted(kept) {
		p.note(path, "fields are reordered")
	}

	return func(dst []byte, d *decoder, depth int) (_ []byte, err error) {
		if err := d.Array(len(stored.Fields)); err != nil {
			return nil, err
		}
		fields := make([][]byte, len(stored.Fields))
		for i := range fields {
			fields[i], err = d.Raw()
			if err != nil {
				return nil, err
			}
		}
		dst = wire.AppendArrayLen(dst, len(sources))
		for i, s := range sources {
			if s.index < 0 {
				dst = append(dst, s.zero...)
				continue
			}
			dst, err = s.convert(dst, &decoder{Reader: wire.NewReader(fields[s.index])}, depth)
			if err != nil {
				return nil, at("."+now.fields[i].name, err)
			}
		}
		return dst, nil
	}, nil
}

func copyValue(dst []byte, d *decoder, _ int) ([]byte, error) {
	value, err := d.Raw()
	return append(dst, value...), err
}

func migrating(m Migration, old, now *node) converter {
	return func(dst []byte, d *decoder, _ int) ([]byte, error) {
		value, err := m.run(func(p unsafe.Pointer) error {
			src, err := d.Raw()
			if err != nil {
				return err
			}
			return decode(old, src, p, false)
		})
		if err != nil {
			return nil, err
		}
		return now.append(dst, value, 0)
	}
}

func orNil(convert converter) converter {
	return func(dst []byte, d *decoder, depth int) ([]byte, error) {
		if d.Nil() {
			return wire.AppendNil(dst), nil
		}
		return convert(dst, d, depth)
	}
}

// repeating converts an array or a map, whose items consist of the given parts.
func repeating(readLen func(*decoder) (int, error), appendLen func([]byte, int) []byte, parts ...converter) converter {
	return func(dst []byte, d *decoder, depth int) ([]byte, error) {
		n, err := readLen(d)
		dst = appendLen(dst, n)
		for i := 0; err == nil && i < n*len(parts); i++ {
			dst, err = parts[i%len(parts)](dst, d, depth)
		}
		return dst, err
	}
}
