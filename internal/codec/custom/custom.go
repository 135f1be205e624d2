// Package custom holds the inside of a codec.Custom, so that codec/proto can
// build one without package codec exporting unsafe pointers.
package custom

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"
)

// A Coder turns the values of one type into bytes and back.
type Coder struct {
	Name    string
	Version int
	// Append appends the value at p.
	Append func(dst []byte, p unsafe.Pointer) ([]byte, error)
	// Decode fills the zero value at p.
	Decode func(src []byte, version int, p unsafe.Pointer) error
}

// A Rule supplies the coder for one type or for a family of types.
type Rule struct {
	exact reflect.Type
	match func(reflect.Type) (*Coder, error)
	err   error
}

// Exact returns a rule for t alone.
func Exact(t reflect.Type, c *Coder) Rule {
	return Rule{exact: t, match: func(reflect.Type) (*Coder, error) { return c, nil }}
}

// Family returns a rule for every type for which match returns a coder.
func Family(match func(reflect.Type) (*Coder, error)) Rule { return Rule{match: match} }

// Invalid returns a rule that makes NewSet fail with err.
func Invalid(err error) Rule { return Rule{err: err} }

// A Set is the rules of one codec.
type Set struct {
	exact    map[reflect.Type]Rule
	families []Rule
}

// NewSet checks rules and indexes them.
func NewSet(rules []Rule) (Set, error) {
	s := Set{exact: map[reflect.Type]Rule{}}
	for _, r := range rules {
		switch _, taken := s.exact[r.exact]; {
		case r.err != nil:
			return Set{}, r.err
		case r.match == nil:
			return Set{}, errors.New("the zero Custom is not usable; make one with codec.Versioned")
		case taken:
			return Set{}, fmt.Errorf("two custom codecs for %v; keep one", r.exact)
		case r.exact != nil:
			s.exact[r.exact] = r
		default:
			s.families = append(s.families, r)
		}
	}
	return s, nil
}

// Find returns the coder for t, or nil. An exact rule beats a family.
func (s Set) Find(t reflect.Type) (*Coder, error) {
	if r, ok := s.exact[t]; ok {
		return r.match(t)
	}
	for _, r := range s.families {
		if c, err := r.match(t); c != nil || err != nil {
			return c, err
		}
	}
	return nil, nil
}

// Declares reports whether *t implements I with methods that are surely its
// own. A method promoted from an embedded field sees only that field and would
// drop the others. Reflection cannot tell it from one that overrides it, so
// neither counts.
func Declares[I any](t reflect.Type) bool {
	iface := reflect.TypeFor[I]()
	if !reflect.PointerTo(t).Implements(iface) {
		return false
	}
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if f.Anonymous && (f.Type.Implements(iface) || reflect.PointerTo(f.Type).Implements(iface)) {
				return false
			}
		}
	}
	return true
}
