package main

import "github.com/shopspring/decimal"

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
func parseNumber(s string) (n number) {
	sign := int64(1)
	for i := range len(s) {
		switch s[i] {
		case '-':
			sign = -1
		case '.':
			n.Scale = int32(len(s) - i - 1)
		default:
			if n.Units = n.Units*10 + sign*int64(s[i]-'0'); !fits(n.Units) {
				return number{Big: new(decimal.RequireFromString(s))}
			}
		}
	}
	return n
}

func (n number) plus(m number) number {
	if a, b, ok := align(n, m); ok && fits(a.Units+b.Units) {
		return number{Units: a.Units + b.Units, Scale: a.Scale}
	}
	return number{Big: new(n.decimal().Add(m.decimal()))}
}

func (n number) less(m number) bool {
	if a, b, ok := align(n, m); ok {
		return a.Units < b.Units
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

// align gives two numbers the same scale, if both then fit.
func align(a, b number) (_, _ number, ok bool) {
	for ; a.Scale < b.Scale && fits(a.Units); a.Scale++ {
		a.Units *= 10
	}
	for ; b.Scale < a.Scale && fits(b.Units); b.Scale++ {
		b.Units *= 10
	}
	return a, b, a.Big == nil && b.Big == nil && fits(a.Units) && fits(b.Units)
}

func fits(units int64) bool { return -limit < units && units < limit }
