package format

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/restart"
)

var (
	errInvalidUTF8 = errors.New("not valid UTF-8; save the file as UTF-8")
	errLoneCR      = errors.New("a line can end in CR alone only if the first one does")
)

func permanentf(format string, args ...any) error {
	return restart.Permanent(fmt.Errorf(format, args...))
}

func cellError(column string, value []byte, err error) error {
	return fmt.Errorf("column %s: value %s: %w", quote([]byte(column)), quote(value), brief(err))
}

// brief shortens the message of an error from elsewhere, which may repeat a whole value.
func brief(err error) error {
	const maxBytes = 300
	if err == nil || len(err.Error()) <= maxBytes {
		return err
	}
	return briefError{strings.ToValidUTF8(err.Error()[:maxBytes], "") + "...", err}
}

type briefError struct {
	message string
	whole   error
}

func (e briefError) Error() string { return e.message }
func (e briefError) Unwrap() error { return e.whole }

// Raw returns a bad record for its dead letter. Bytes that are not UTF-8 become
// escapes such as \xe9, or no sink for text could write the letter.
func Raw(record []byte) string {
	if utf8.Valid(record) {
		return string(record)
	}
	var text strings.Builder
	for len(record) > 0 {
		r, size := utf8.DecodeRune(record)
		if r == utf8.RuneError && size == 1 {
			text.WriteString(`\x`)
			text.WriteString(strconv.FormatUint(uint64(record[0]), 16))
		} else {
			text.Write(record[:size])
		}
		record = record[size:]
	}
	return text.String()
}

// quote shows a value in a message, shortened if it is long.
func quote(value []byte) string {
	const maxBytes = 60
	if len(value) <= maxBytes {
		return strconv.Quote(string(value))
	}
	n := maxBytes
	for n > maxBytes-utf8.UTFMax && !utf8.RuneStart(value[n]) {
		n--
	}
	return fmt.Sprintf("%q... (%d bytes)", value[:n], len(value))
}

const maxNamesShown = 50

// quoteAll shows a list of names in a message, shortened if it is long.
func quoteAll(names []string) string { return quoteSome(names, len(names)) }

// quoteSome is quoteAll for the first names of a list that has count.
func quoteSome(names []string, count int) string {
	const maxBytes = 800
	var quoted []string
	size := 0
	for _, name := range names[:min(len(names), maxNamesShown)] {
		q := quote([]byte(name))
		size += len(q)
		if size > maxBytes {
			break
		}
		quoted = append(quoted, q)
	}
	if count > len(quoted) {
		quoted = append(quoted, fmt.Sprintf("and %d more", count-len(quoted)))
	}
	return strings.Join(quoted, ", ")
}
