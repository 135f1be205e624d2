package avro

import (
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"time"
)

// promotions has the other types that Avro reads each type as.
var promotions = map[string][]string{
	"int": {"long", "float", "double"}, "long": {"float", "double"}, "float": {"double"}, "string": {"bytes"}, "bytes": {"string"},
}

// fitScalar is fit for all that has no parts.
func (f *fitter) fitScalar(r, w *node, t reflect.Type) (node, error) {
	mismatch := func(wayOn string) (node, error) {
		return node{}, fmt.Errorf("it is written as %s, but Go's %v is read as %s%s", describe(w), t, describe(r), wayOn)
	}
	theirs, ours := logical(w), logical(r)
	switch {
	case f.takesAsWritten(r, w, t):
		return f.rename(scalar(w), w), nil
	case r.Type != w.Type && !slices.Contains(promotions[w.Type], r.Type):
		return mismatch("")
	case theirs == "decimal" && (ours == "decimal" && (r.Scale != w.Scale || r.Precision != w.Precision) || r.Type == "string"):
		return mismatch(fmt.Sprintf("; use a big.Rat with the tag decimal(%d,%d)", w.Precision, w.Scale))
	case theirs != ours && theirs != "" && ours != "":
		return mismatch("; tag the field " + theirs)
	case theirs == "" && ours != "" && ours != "uuid" && f.reader.derived:
		return mismatch("; the writer names no unit, so read the plain value")
	case r.Type == "fixed" && r.Size != w.Size:
		return mismatch(fmt.Sprintf("; use %d bytes", w.Size))
	case (r.Type == "enum" || r.Type == "fixed") && !f.reader.derived && !namesMatch(r, w):
		return mismatch("; if it was renamed, give the schema an alias")
	case r.Type == "enum" && !r.HasEnumDefault:
		return f.rename(refuseNewSymbols(scalar(r), w), w), nil
	}
	return f.rename(scalar(r), w), nil
}

// takesAsWritten reports whether t holds the writer's values with their meaning, although its own
// schema spells them in another way.
func (f *fitter) takesAsWritten(r, w *node, t reflect.Type) bool {
	theirs, ours := logical(w), logical(r)
	is := func(types ...reflect.Type) bool { return t == anyType || slices.Contains(types, t) }
	switch {
	case theirs == "decimal" && ours == "decimal":
		return is(reflect.TypeFor[big.Rat]())
	case theirs == "uuid" && (ours == "uuid" || r.Type == "string"):
		return f.reader.derived && (t.Kind() == reflect.String || t.Kind() == reflect.Array)
	case strings.Contains(theirs, "time") && withoutUnit(theirs) == withoutUnit(ours):
		return is(reflect.TypeFor[time.Time](), reflect.TypeFor[time.Duration]())
	}
	return f.reader.derived && w.Type == "enum" && r.Type == "string"
}

// withoutUnit turns "timestamp-micros" into "timestamp".
func withoutUnit(logicalType string) string {
	return logicalType[:max(strings.LastIndexByte(logicalType, '-'), 0)]
}

// scalar copies what bears on decoding.
func scalar(n *node) node {
	c := node{Type: n.Type, LogicalType: logical(n), Size: n.Size, Symbols: n.Symbols, EnumDefault: n.EnumDefault, HasEnumDefault: n.HasEnumDefault}
	if c.LogicalType == "decimal" {
		c.Precision, c.Scale = n.Precision, n.Scale
	}
	return c
}
