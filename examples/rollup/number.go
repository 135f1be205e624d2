package main

import (
	"strings"

	"github.com/shopspring/decimal"
)

// A number is an exact decimal. Sums of floats would depend on the order in
// which rows arrive, and decimal.Decimal alone would allocate for every row.
type number struct {
	// Unless Big is set, the value is Units / 10^Scale, and |Units| < limit.
	Units int64
	Scale int32
	Big   *decimal.Decimal
}

// limit leaves room to add two numbers, or append a digit, without overflow.
const limit = 9e17

// parseNumber takes the form of file.Row.Decimal, which also bounds the digits.
func parseNumber(s string) number {
	digits := strings.TrimPrefix(s, "-")
	var units int64
	var scale int32
	for i := range len(digits) {
		if digits[i] == '.' {
			scale = int32(len(digits) - i - 1)
			continue
		}
		units = units*10 + int64(digits[i]-'0')
		if units >= limit {
			// With a copy, s does not escape, and so needs no allocation.
			return number{Big: new(decimal.RequireFromString(strings.Clone(s)))}
		}
	}
	if len(digits) < len(s) {
		units = -units
	}
	return number{Units: units, Scale: scale}
}

func (n number) plus(m number) number {
	if a, b, ok := align(n, m); ok && fits(a+b) {
		return number{Units: a + b, Scale: max(n.Scale, m.Scale)}
	}
	return number{Big: new(n.decimal().Add(m.decimal()))}
}

func (n number) less(m number) bool {
	if a, b, ok := align(n, m); ok {
		return a < b
	}
	return n.decimal().LessThan(m.decimal())
}

// MarshalJSON writes no exponent and no trailing zeros, so equal numbers look alike.
//
//nolint:unparam // json.Marshaler has the error
func (n number) MarshalJSON() ([]byte, error) { return []byte(n.decimal().String()), nil }

func (n number) decimal() decimal.Decimal {
	if n.Big != nil {
		return *n.Big
	}
	return decimal.New(n.Units, -n.Scale)
}

// align returns the units of two numbers at the finer of their scales, if both then fit.
func align(n, m number) (a, b int64, ok bool) {
	scale := max(n.Scale, m.Scale)
	a, okA := n.at(scale)
	b, okB := m.at(scale)
	return a, b, okA && okB
}

// at multiplies even by one: the scales of prices vary too much for a branch to guess.
func (n number) at(scale int32) (units int64, ok bool) {
	shift := int(scale - n.Scale)
	if n.Big != nil || shift >= len(powers) {
		return 0, false
	}
	p := powers[shift]
	return n.Units * p.factor, -p.limit < n.Units && n.Units < p.limit
}

// powers of ten, each with the limit for the units that it multiplies.
var powers = func() (p [18]struct{ factor, limit int64 }) {
	for i, factor := 0, int64(1); i < len(p); i, factor = i+1, factor*10 {
		p[i].factor, p[i].limit = factor, limit/factor
	}
	return p
}()

func fits(units int64) bool { return -limit < units && units < limit }
