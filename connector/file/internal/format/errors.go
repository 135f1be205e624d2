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
	return fmt.Errorf("column %q: value %s: %w", column, quote(value), err)
}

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

// quoteAll shows a list of names in a message, shortened if it is long.
func quoteAll(names []string) string {
	const maxNames = 50
	var quoted []string
	for _, name := range names[:min(len(names), maxNames)] {
		quoted = append(quoted, quote([]byte(name)))
	}
	if len(names) > maxNames {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-maxNames))
	}
	return strings.Join(quoted, ", ")
}
