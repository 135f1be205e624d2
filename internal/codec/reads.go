package codec

import (
	"errors"
	"fmt"
	"slices"
)

// Reads returns nil if every value written under stored decodes, as it is, to
// the same value under s. The two may differ in that numbers have been widened
// and custom codecs have moved to a later version. Otherwise the error names
// the first field that differs, and both of its types.
//
// Fields are stored by position, so adding, removing or reordering one is a
// difference. So is renaming one, which cannot be told from replacing it.
func (s Schema) Reads(stored Schema) error {
	c := comparison{now: LabelsOf(&s), stored: LabelsOf(&stored), assumed: map[[2]*Schema]bool{}}
	return c.reads(&s, &stored)
}

// Labels holds the parts of a schema that a [KindRef] can stand for, by their IDs.
type Labels map[int]*Schema

// LabelsOf finds the labelled parts of s.
func LabelsOf(s *Schema) Labels {
	l := Labels{}
	l.collect(s)
	return l
}

func (l Labels) collect(s *Schema) {
	if s == nil || s.Kind == KindRef {
		return
	}
	if s.ID != 0 {
		l[s.ID] = s
	}
	l.collect(s.Key)
	l.collect(s.Elem)
	for i := range s.Fields {
		l.collect(&s.Fields[i].Type)
	}
}

// Resolve returns the schema that s refers to, or s itself if it is no reference.
func (l Labels) Resolve(s *Schema) *Schema {
	if s != nil && s.Kind == KindRef {
		return l[s.ID]
	}
	return s
}

type comparison struct {
	now, stored Labels
	// assumed holds the pairs met so far. Meeting one again adds nothing, which
	// ends the comparison of recursive types.
	assumed map[[2]*Schema]bool
}

func (c *comparison) reads(now, stored *Schema) error {
	now, stored = c.now.Resolve(now), c.stored.Resolve(stored)
	if now == nil || stored == nil {
		return errors.New("the schema is incomplete")
	}
	pair := [2]*Schema{now, stored}
	if c.assumed[pair] {
		return nil
	}
	c.assumed[pair] = true

	if !readsOutermost(now, stored) {
		return fmt.Errorf("stored as %v, which cannot be read as %v", stored, now)
	}
	if now.Nullable != stored.Nullable {
		return fmt.Errorf("stored as %v and now %v, and only one of them can be nil", stored, now)
	}
	switch now.Kind {
	case KindPointer:
		return c.reads(now.Elem, stored.Elem)
	case KindArray, KindSlice:
		return at("[]", c.reads(now.Elem, stored.Elem))
	case KindMap:
		if err := c.reads(now.Key, stored.Key); err != nil {
			return at("[key]", err)
		}
		return at("[]", c.reads(now.Elem, stored.Elem))
	case KindStruct:
		return c.readsFields(now, stored)
	}
	return nil
}

func readsOutermost(now, stored *Schema) bool {
	if now.Kind == KindInt && stored.Kind == KindUint {
		return now.Bits > stored.Bits
	}
	return now.Kind == stored.Kind && now.Len == stored.Len && now.Name == stored.Name &&
		now.Bits >= stored.Bits && now.Version >= stored.Version
}

func (c *comparison) readsFields(now, stored *Schema) error {
	differs := func(name, how string) error {
		return at("."+name, fmt.Errorf("the field %s: stored as %v, now %v", how, stored, now))
	}
	for _, f := range stored.Fields {
		if !hasField(now, f.Name) {
			return differs(f.Name, "was removed or renamed")
		}
	}
	for _, f := range now.Fields {
		if !hasField(stored, f.Name) {
			return differs(f.Name, "is new")
		}
	}
	if len(now.Fields) != len(stored.Fields) {
		return errors.New("the schema names a field twice")
	}
	for i := range now.Fields {
		f, old := &now.Fields[i], &stored.Fields[i]
		if f.Name != old.Name {
			return differs(f.Name, "has moved")
		}
		if err := c.reads(&f.Type, &old.Type); err != nil {
			return at("."+f.Name, err)
		}
	}
	return nil
}

func hasField(s *Schema, name string) bool {
	return slices.ContainsFunc(s.Fields, func(f Field) bool { return f.Name == name })
}
