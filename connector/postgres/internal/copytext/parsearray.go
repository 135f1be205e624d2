package copytext

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
)

var errNoArray = errors.New("it is no array")

// parseArray sets v, whose elements p parses.
func (p parser) parseArray(v reflect.Value, text []byte, kind Kind) error {
	elements, err := splitArray(text)
	switch {
	case err != nil:
		return err
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), len(elements), len(elements)))
	case len(elements) != v.Len():
		return fmt.Errorf("it has %d elements", len(elements))
	}
	for i, element := range elements {
		if err := p(v.Index(i), element, kind); err != nil {
			return err
		}
	}
	return nil
}

// splitArray returns the elements of an array's first dimension, without their quotes. NULL is nil.
func splitArray(text []byte) (elements [][]byte, err error) {
	if bytes.HasPrefix(text, []byte("[")) {
		_, text, _ = bytes.Cut(text, []byte("=")) // These are the bounds of an array that does not start at 1.
	}
	if len(text) < 2 || text[0] != '{' || text[len(text)-1] != '}' {
		return nil, errNoArray
	}
	begin, depth, quoted := 1, 0, false
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{':
			depth++
		case c == '}' && depth > 0:
			depth--
		case depth == 0 && i > begin && (c == ',' || c == '}'):
			element, err := unquote(text[begin:i])
			if err != nil {
				return nil, err
			}
			elements = append(elements, element)
			begin = i + 1
		}
	}
	return elements, nil
}

func unquote(element []byte) ([]byte, error) {
	switch {
	case string(element) == "NULL":
		return nil, nil
	case element[0] != '"':
		return element, nil
	}
	plain := make([]byte, 0, len(element))
	for i := 1; i < len(element); i++ {
		switch {
		case element[i] == '\\':
			i++
		case element[i] == '"' && i == len(element)-1:
			return plain, nil
		case element[i] == '"':
			return nil, errNoArray
		}
		plain = append(plain, element[i])
	}
	return nil, errNoArray
}
