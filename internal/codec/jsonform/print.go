package jsonform

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/codec/wire"
)

// JSON appends the JSON form of one stored value.
func (f *Form) JSON(dst, stored []byte) ([]byte, error) {
	p := printer{Form: f, in: wire.NewReader(stored), out: dst}
	if err := p.value(f.root, 0); err != nil {
		return dst, err
	}
	if len(p.in.Rest()) > 0 {
		return dst, errors.New("the value goes on after its end")
	}
	return p.out, nil
}

// AppendText appends the JSON form of a string.
func AppendText(dst, text []byte) []byte {
	if !utf8.Valid(text) {
		return appendJSON(dst, rawText{text})
	}
	dst, _ = jsontext.AppendQuote(dst, text) // This fails only on invalid UTF-8.
	return dst
}

func appendJSON[T rawText | customValue | farTime | zonedTime](dst []byte, v T) []byte {
	text, _ := json.Marshal(v) // These types always marshal.
	return append(dst, text...)
}

type printer struct {
	*Form
	in  wire.Reader
	out []byte
}

func (p *printer) value(s *codec.Schema, depth int) error {
	s = p.resolve(s)
	if depth > maxDepth {
		return errDepth
	}
	if s.Nullable && p.in.Nil() {
		p.out = append(p.out, "null"...)
		return nil
	}
	switch s.Kind {
	case codec.KindStruct:
		if err := p.in.Array(len(s.Fields)); err != nil {
			return err
		}
		return p.list("{}", len(s.Fields), func(i int) error {
			p.out = append(AppendText(p.out, []byte(s.Fields[i].Name)), ':')
			return p.value(&s.Fields[i].Type, depth+1)
		})
	case codec.KindPointer:
		if !p.resolve(s.Elem).Nullable {
			return p.value(s.Elem, depth+1)
		}
		fallthrough // Such a pointer is stored as an array of one.
	case codec.KindArray, codec.KindSlice:
		n, err := p.in.ArrayLen()
		if err != nil {
			return err
		}
		return p.list("[]", n, func(int) error { return p.value(s.Elem, depth+1) })
	case codec.KindComplex:
		if err := p.in.Array(2); err != nil {
			return err
		}
		return p.list("[]", 2, func(int) error { return p.float(s.Bits / 2) })
	case codec.KindMap:
		return p.entries(s, depth+1)
	default:
		return p.scalar(s)
	}
}

func (p *printer) list(brackets string, n int, item func(i int) error) error {
	p.out = append(p.out, brackets[0])
	for i := range n {
		if i > 0 {
			p.out = append(p.out, ',')
		}
		if err := item(i); err != nil {
			return err
		}
	}
	p.out = append(p.out, brackets[1])
	return nil
}

// entries prints an object if the keys can be its names, and else pairs.
func (p *printer) entries(s *codec.Schema, depth int) error {
	n, err := p.in.MapLen()
	if err != nil {
		return err
	}
	named := p.resolve(s.Key).Kind == codec.KindString
	for ahead, i := p.in, 0; named && i < n; i++ {
		text, err := ahead.Text()
		named = err == nil && utf8.Valid(text) && ahead.Skip() == nil
	}
	both := func(between byte) error {
		if err := p.value(s.Key, depth); err != nil {
			return err
		}
		p.out = append(p.out, between)
		return p.value(s.Elem, depth)
	}
	if named {
		return p.list("{}", n, func(int) error { return both(':') })
	}
	return p.list("[]", n, func(int) error { return p.list("[]", 1, func(int) error { return both(',') }) })
}

func (p *printer) scalar(s *codec.Schema) error {
	switch s.Kind {
	case codec.KindBool:
		v, err := p.in.Bool()
		p.out = strconv.AppendBool(p.out, v)
		return err
	case codec.KindInt, codec.KindUint:
		v, negative, err := p.in.Integer()
		if negative {
			p.out, v = append(p.out, '-'), -v
		}
		p.out = strconv.AppendUint(p.out, v, 10)
		return err
	case codec.KindFloat:
		return p.float(s.Bits)
	case codec.KindString, codec.KindText:
		text, err := p.in.Text()
		p.out = AppendText(p.out, text)
		return err
	case codec.KindBytes, codec.KindByteArray, codec.KindBinary, codec.KindGob:
		b, err := p.in.Bytes()
		p.out = append(base64.StdEncoding.AppendEncode(append(p.out, '"'), b), '"')
		return err
	case codec.KindCustom:
		err := p.in.Array(2)
		version, err2 := p.in.Int()
		b, err3 := p.in.Bytes()
		p.out = appendJSON(p.out, customValue{version, b})
		return cmp.Or(err, err2, err3)
	case codec.KindTime:
		return p.time()
	case codec.KindAny:
		return p.dynamic()
	default:
		return errSchema
	}
}

func (p *printer) float(bits int) error {
	if bits == 32 {
		v, err := p.in.Float32()
		p.out = appendFloat(p.out, float64(v), uint64(math.Float32bits(v)), 32)
		return err
	}
	v, err := p.in.Float64()
	p.out = appendFloat(p.out, v, math.Float64bits(v), 64)
	return err
}

// appendFloat appends v, whose stored bits are raw. A NaN or an infinity becomes a string.
func appendFloat(dst []byte, v float64, raw uint64, bits int) []byte {
	switch {
	case math.IsNaN(v):
		return fmt.Appendf(dst, `"NaN:%x"`, raw)
	case math.IsInf(v, 0):
		return fmt.Appendf(dst, `"%v"`, v)
	default:
		return jsontext.AppendFloat(dst, v, bits)
	}
}

func (p *printer) time() error {
	if !p.in.AtArray() {
		t, err := p.in.Timestamp()
		p.out = appendInstant(p.out, t)
		return err
	}
	err := p.in.Array(4)
	t, err2 := p.in.Timestamp()
	offset, err3 := p.in.Int()
	zone, err4 := p.in.Text()
	rules, err5 := p.in.Bool()
	p.out = appendJSON(p.out, zonedTime{appendInstant(nil, t), offset, AppendText(nil, zone), rules})
	return cmp.Or(err, err2, err3, err4, err5)
}

func appendInstant(dst []byte, t time.Time) []byte {
	if text, err := t.MarshalJSON(); err == nil {
		return append(dst, text...)
	}
	return appendJSON(dst, farTime{t.Unix(), int64(t.Nanosecond())})
}
