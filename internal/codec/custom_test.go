package codec_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/weir/weir/internal/codec"
)

type label struct{ text []byte }

// labelCodec wrote bare text in version 1, and has put a colon first since.
func labelCodec(version int) codec.Custom {
	return codec.Versioned("label", version,
		func(dst []byte, l label) ([]byte, error) {
			if version > 1 {
				dst = append(dst, ':')
			}
			return append(dst, l.text...), nil
		},
		func(src []byte, stored int) (label, error) {
			if stored > 1 {
				src = src[1:]
			}
			return label{src}, nil
		})
}

func TestVersioned(t *testing.T) {
	v := label{[]byte("a")}
	checkEverywhere(t, v, labelCodec(2))
	checkEverywhere(t, label{[]byte(strings.Repeat("long", 100))}, labelCodec(2))
	checkEqual(t, encode(t, v, labelCodec(2)), unhex(t, "92 02 c402 3a61"))

	old := encode(t, spread(v), labelCodec(1))
	checkEqual(t, decode[everywhere[label]](t, old, labelCodec(2)), spread(v))
	checkError(t, decodeError[label](t, encode(t, v, labelCodec(2)), labelCodec(1)), "label", "version 2")
	checkError(t, decodeError[label](t, unhex(t, "92 02 c400"), labelCodec(2)), "label panicked")
}

func TestVersionedInterface(t *testing.T) {
	errs := codec.Versioned("error", 0,
		func(_ []byte, err error) ([]byte, error) { return []byte(err.Error()), nil },
		func(src []byte, _ int) (error, error) { return errors.New(string(src)), nil })
	checkEverywhere(t, errors.New("boom"), errs)
	checkEverywhere(t, error(nil), errs)
}

func TestVersionedErrorsAreWrapped(t *testing.T) {
	boom := errors.New("boom")
	failing := codec.Versioned("failing", 0,
		func([]byte, int) ([]byte, error) { return nil, boom },
		func([]byte, int) (int, error) { return 0, boom })
	_, err := mustFor[inner](t, failing).Append(nil, &inner{})
	checkError(t, err, "at N: failing: boom")
	checkEqual(t, errors.Is(err, boom), true)
	checkEqual(t, errors.Is(decodeError[int](t, unhex(t, "92 00 c400"), failing), boom), true)
}

func TestInvalidCustoms(t *testing.T) {
	checkError(t, refusal[int](codec.Custom{}), "zero Custom")
	checkError(t, refusal[int](codec.Versioned[int]("n", 1, nil, nil)), "both functions")
	checkError(t, refusal[int](labelCodec(-1)), "version of 0 or more")
	checkError(t, refusal[int](labelCodec(1), labelCodec(2)), "two custom codecs")
}
