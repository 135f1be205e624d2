package copytext

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// A converter appends the binary form of a value that is as in a line. It declines whatever
// it is not sure that the server would read the same way.
type converter func(dst, text []byte) (_ []byte, ok bool)

var converters = map[uint32]converter{
	pgtype.BoolOID:        convertBool,
	pgtype.Int2OID:        convertInt(2),
	pgtype.Int4OID:        convertInt(4),
	pgtype.Int8OID:        convertInt(8),
	pgtype.Float4OID:      convertFloat(4),
	pgtype.Float8OID:      convertFloat(8),
	pgtype.TextOID:        convertText,
	pgtype.VarcharOID:     convertText,
	pgtype.BPCharOID:      convertText,
	pgtype.JSONOID:        convertText,
	pgtype.JSONBOID:       convertJSONB,
	pgtype.ByteaOID:       convertBytes,
	pgtype.UUIDOID:        convertUUID,
	pgtype.TimestampOID:   convertTime(false),
	pgtype.TimestamptzOID: convertTime(true),
}

// A BinaryReader yields lines in COPY's binary format, which the server loads faster.
// It ends with an error at a value that only the server can parse.
type BinaryReader struct {
	lines   []byte
	columns []converter
	buf     []byte
	unread  []byte
	err     error
}

// NewBinaryReader returns a reader for columns of the given types, or nil if it does not
// know one of them.
func NewBinaryReader(lines []byte, types []uint32) *BinaryReader {
	r := &BinaryReader{lines: lines, unread: []byte("PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00")}
	for _, oid := range types {
		if converters[oid] == nil {
			return nil
		}
		r.columns = append(r.columns, converters[oid])
	}
	return r
}

func (r *BinaryReader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		for r.buf = r.buf[:0]; r.err == nil && len(r.buf) < len(p)/2+1; {
			r.err = r.convertLine()
		}
		r.unread = r.buf
	}
	if len(r.unread) == 0 {
		return 0, r.err
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *BinaryReader) convertLine() error {
	if len(r.lines) == 0 {
		r.buf = append(r.buf, 0xff, 0xff)
		return io.EOF
	}
	buf := binary.BigEndian.AppendUint16(r.buf, uint16(len(r.columns)))
	for i, convert := range r.columns {
		separator := byte('\t')
		if i == len(r.columns)-1 {
			separator = '\n'
		}
		end := bytes.IndexByte(r.lines, separator)
		text := r.lines[:end]
		r.lines, buf = r.lines[end+1:], append(buf, 0xff, 0xff, 0xff, 0xff) // the length of NULL
		if string(text) == `\N` {
			continue
		}
		value, ok := convert(buf, text)
		if !ok {
			return strconv.ErrSyntax
		}
		binary.BigEndian.PutUint32(value[len(buf)-4:], uint32(len(value)-len(buf)))
		buf = value
	}
	r.buf = buf
	return nil
}

func appendSized(dst []byte, bits uint64, size int) []byte {
	return binary.BigEndian.AppendUint64(dst, bits<<(64-8*size))[:len(dst)+size]
}

func convertBool(dst, text []byte) ([]byte, bool) {
	if string(text) == "t" {
		return append(dst, 1), true
	}
	return append(dst, 0), string(text) == "f"
}

func convertInt(size int) converter {
	return func(dst, text []byte) ([]byte, bool) {
		n, err := strconv.ParseInt(string(text), 10, 8*size)
		return appendSized(dst, uint64(n), size), err == nil
	}
}

func convertFloat(size int) converter {
	return func(dst, text []byte) ([]byte, bool) {
		f, err := strconv.ParseFloat(string(text), 8*size)
		bits := math.Float64bits(f)
		if size == 4 {
			bits = uint64(math.Float32bits(float32(f)))
		}
		// The server refuses what underflows to zero, and Go's underscores.
		return appendSized(dst, bits, size), err == nil && (f != 0 || len(text) <= len("-0")) && bytes.IndexByte(text, '_') < 0
	}
}

var copyUnescapes = [256]byte{'\\': '\\', 't': '\t', 'n': '\n', 'r': '\r'}

func convertText(dst, text []byte) ([]byte, bool) {
	for {
		i := bytes.IndexByte(text, '\\')
		if i < 0 {
			return append(dst, text...), true
		}
		dst = append(append(dst, text[:i]...), copyUnescapes[text[i+1]])
		text = text[i+2:]
	}
}

func convertJSONB(dst, text []byte) ([]byte, bool) {
	const version = 1
	return convertText(append(dst, version), text)
}

func convertBytes(dst, text []byte) ([]byte, bool) {
	digits, ok := bytes.CutPrefix(text, []byte(`\\x`))
	dst, err := hex.AppendDecode(dst, digits)
	return dst, ok && err == nil
}

func convertUUID(dst, text []byte) ([]byte, bool) {
	for _, size := range [...]int{8, 4, 4, 4, 12} {
		group, rest, more := bytes.Cut(text, []byte("-"))
		var err error
		dst, err = hex.AppendDecode(dst, group)
		if err != nil || len(group) != size || more == (size == 12) {
			return nil, false
		}
		text = rest
	}
	return dst, true
}

// convertTime reads what appendTime writes for ordinary years and zones.
func convertTime(zoned bool) converter {
	const (
		serverEpoch = 946684800e6 // the year 2000, in Unix microseconds
		maxOffset   = 16 * 60 * 60
	)
	return func(dst, text []byte) ([]byte, bool) {
		const date, clock = len(time.DateOnly), len(time.DateTime)
		if len(text) <= clock || text[date] != ' ' || text[clock] == ',' {
			return nil, false
		}
		var scratch [40]byte
		rfc3339 := append(scratch[:0], text...)
		rfc3339[date] = 'T'
		if bytes.HasSuffix(text, []byte("+00")) {
			rfc3339 = append(rfc3339[:len(text)-len("+00")], 'Z')
		}
		var t time.Time
		err := t.UnmarshalText(rfc3339)
		_, offset := t.Zone()
		micros := t.UnixMicro() - serverEpoch
		if !zoned {
			micros += int64(offset) * 1e6
		}
		ok := err == nil && t.Nanosecond()%1000 == 0 && max(offset, -offset) < maxOffset && string(text[:4]) != "0000"
		return appendSized(dst, uint64(micros), 8), ok
	}
}
