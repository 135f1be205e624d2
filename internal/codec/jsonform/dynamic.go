package jsonform

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/weir/weir/internal/codec"
)

// The value of an any is written as the JSON that it came from. Where plain JSON would not
// bring it back exactly, it is an object with one member, whose name is one of these tags.
const (
	tagNumber = "$number" // The member is the text of a json.Number.
	tagFloat  = "$float"  // The member is a NaN or an infinity.
	tagString = "$string" // The member is a string that is not UTF-8.
	tagArray  = "$array"  // The member is null, for a nil slice.
	tagObject = "$object" // The member is null for a nil map, and otherwise a list of pairs.
)

var tags = []string{tagNumber, tagFloat, tagString, tagArray, tagObject}

// dynamicValues converts between the stored form of an any and its value. Compiling
// a codec for that type cannot fail.
var dynamicValues, _ = codec.For[any]()

// maxExact is the size up to which a float64 holds every integer.
const maxExact = 1 << 53

var integer = regexp.MustCompile(`^-?[1-9][0-9]*$`)

// isLargeInteger reports whether text is an integer that a JSON source gives as a json.Number.
func isLargeInteger(text string) bool {
	n, _ := strconv.ParseInt(text, 10, 64) // On overflow, n is the nearest int64.
	return (n > maxExact || n < -maxExact) && integer.MatchString(text)
}

// tagOf returns the name of an object's only member if that is a tag, and otherwise "".
func tagOf[V any](object map[string]V) string {
	for name := range object {
		if len(object) == 1 && slices.Contains(tags, name) {
			return name
		}
	}
	return ""
}

func (p *printer) dynamic() error {
	stored, err := p.in.Raw()
	if err != nil {
		return err
	}
	var v any
	if err := dynamicValues.Decode(stored, &v); err != nil {
		return err
	}
	p.out = appendDynamic(p.out, v)
	return nil
}

func appendDynamic(dst []byte, v any) []byte {
	switch v := v.(type) {
	case bool:
		return strconv.AppendBool(dst, v)
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return appendTagged(dst, tagFloat, appendFloat(nil, v, math.Float64bits(v), 64))
		}
		if math.Abs(v) > maxExact {
			return strconv.AppendFloat(dst, v, 'e', -1, 64) // The exponent tells it from a json.Number.
		}
		return appendFloat(dst, v, math.Float64bits(v), 64)
	case json.Number:
		if isLargeInteger(string(v)) {
			return append(dst, v...)
		}
		return appendTagged(dst, tagNumber, AppendText(nil, []byte(v)))
	case string:
		if !utf8.ValidString(v) {
			return appendTagged(dst, tagString, AppendText(nil, []byte(v)))
		}
		return AppendText(dst, []byte(v))
	case []any:
		if v == nil {
			return appendTagged(dst, tagArray, []byte("null"))
		}
		return appendList(dst, "[]", v, appendDynamic)
	case map[string]any:
		return appendObject(dst, v)
	default:
		return append(dst, "null"...)
	}
}

func appendObject(dst []byte, object map[string]any) []byte {
	if object == nil {
		return appendTagged(dst, tagObject, []byte("null"))
	}
	names := slices.Sorted(maps.Keys(object))
	invalid := slices.ContainsFunc(names, func(name string) bool { return !utf8.ValidString(name) })
	if !invalid && tagOf(object) == "" {
		return appendList(dst, "{}", names, func(dst []byte, name string) []byte {
			dst = append(AppendText(dst, []byte(name)), ':')
			return appendDynamic(dst, object[name])
		})
	}
	pairs := appendList(nil, "[]", names, func(dst []byte, name string) []byte {
		return appendDynamic(dst, []any{name, object[name]})
	})
	return appendTagged(dst, tagObject, pairs)
}

func appendList[T any](dst []byte, brackets string, items []T, appendItem func([]byte, T) []byte) []byte {
	dst = append(dst, brackets[0])
	for i, item := range items {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendItem(dst, item)
	}
	return append(dst, brackets[1])
}

func appendTagged(dst []byte, tag string, member []byte) []byte {
	return fmt.Appendf(dst, `{"%s":%s}`, tag, member)
}

// storeDynamic appends the stored form of the any that text stands for.
func storeDynamic(dst, text []byte) ([]byte, error) {
	// This also bounds the depth to which parseDynamic recurses.
	if !json.Valid(text) {
		return nil, errors.New("it is not valid JSON")
	}
	v, err := parseDynamic(text)
	if err != nil {
		return nil, err
	}
	return dynamicValues.Append(dst, &v)
}

// parseDynamic is the inverse of appendDynamic. The text must be valid JSON.
func parseDynamic(text []byte) (any, error) {
	switch text[0] {
	case 'n':
		return nil, nil
	case 't', 'f':
		return Decode[bool](text)
	case '"':
		return Decode[string](text)
	case '[':
		members, err := Decode[[]json.RawMessage](text)
		items := make([]any, len(members))
		for i := 0; err == nil && i < len(members); i++ {
			items[i], err = parseDynamic(members[i])
		}
		return items, err
	case '{':
		return parseObject(text)
	}
	if isLargeInteger(string(text)) {
		return json.Number(text), nil
	}
	return parseFloat64(string(text))
}

func parseObject(text []byte) (any, error) {
	members, err := Decode[map[string]json.RawMessage](text)
	if err != nil {
		return nil, err
	}
	if tag := tagOf(members); tag != "" {
		return parseTagged(tag, members[tag])
	}
	object := make(map[string]any, len(members))
	for name, member := range members {
		object[name], err = parseDynamic(member)
		if err != nil {
			return nil, err
		}
	}
	return object, nil
}

func parseTagged(tag string, member []byte) (any, error) {
	isNull := string(member) == "null"
	switch {
	case tag == tagNumber:
		text, err := Text(member)
		return json.Number(text), err
	case tag == tagFloat:
		return parseFloat64(string(bytes.Trim(member, `"`)))
	case tag == tagString:
		return Text(member)
	case tag == tagArray && isNull:
		return []any(nil), nil
	case tag == tagArray:
		return nil, fmt.Errorf("%s must be null", tagArray)
	case isNull:
		return map[string]any(nil), nil
	default:
		return parsePairs(member)
	}
}

func parsePairs(text []byte) (map[string]any, error) {
	pairs, err := Decode[[][2]json.RawMessage](text)
	if err != nil {
		return nil, err
	}
	object := make(map[string]any, len(pairs))
	for _, pair := range pairs {
		key, err := parseDynamic(pair[0])
		name, isString := key.(string)
		if err != nil || !isString {
			return nil, fmt.Errorf("the key %.40s is no string", pair[0])
		}
		object[name], err = parseDynamic(pair[1])
		if err != nil {
			return nil, err
		}
	}
	if len(object) != len(pairs) {
		return nil, errors.New("it has a key twice")
	}
	return object, nil
}
