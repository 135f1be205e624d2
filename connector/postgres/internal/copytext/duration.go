package copytext

import (
	"bytes"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

func appendDuration(dst []byte, v reflect.Value) ([]byte, error) {
	return appendInterval(dst, time.Duration(v.Int()).Microseconds()), nil
}

// appendInterval writes hours, minutes and seconds. Before version 15 the server takes only 32
// bits for each number, which as microseconds would be less than 36 minutes.
func appendInterval(dst []byte, micros int64) []byte {
	if micros < 0 {
		dst, micros = append(dst, '-'), -micros
	}
	seconds := micros / 1e6
	return fmt.Appendf(dst, "%02d:%02d:%02d.%06d", seconds/3600, seconds/60%60, seconds%60, micros%1e6)
}

// inMicroseconds matches a duration as the first release wrote it, alone or in an array.
var inMicroseconds = regexp.MustCompile(`(^|")(-?\d{1,16}) us("|$)`)

// UpgradeDurations rewrites the durations that the first release has left in checkpoints, so
// that version 14 takes them. types are those of the columns.
func UpgradeDurations(lines []byte, types []uint32) []byte {
	var upgraded []byte
	for line := range bytes.Lines(lines) {
		values := bytes.Split(line[:len(line)-1], []byte{'\t'})
		for i, oid := range types {
			if oid == pgtype.IntervalOID || oid == pgtype.IntervalArrayOID {
				values[i] = inMicroseconds.ReplaceAllFunc(values[i], upgradeDuration)
			}
		}
		upgraded = append(append(upgraded, bytes.Join(values, []byte{'\t'})...), '\n')
	}
	return upgraded
}

func upgradeDuration(match []byte) []byte {
	parts := inMicroseconds.FindSubmatch(match)
	micros, _ := strconv.ParseInt(string(parts[2]), 10, 64) // the pattern admits only what fits
	return append(appendInterval(bytes.Clone(parts[1]), micros), parts[3]...)
}
