package snapshot

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/weir/weir/checkpoint"
)

// ID names a checkpoint.
type ID = checkpoint.ID

// ParseID is the inverse of [ID.String]. It accepts leading zeros.
func ParseID(s string) (ID, error) {
	left, right, _ := strings.Cut(s, "-")
	epoch, err1 := strconv.ParseUint(left, 10, 64)
	seq, err2 := strconv.ParseUint(right, 10, 64)
	if err1 != nil || err2 != nil || epoch == 0 {
		return ID{}, fmt.Errorf("%q is not a checkpoint id; one looks like 3-17", s)
	}
	return ID{Epoch: epoch, Seq: seq}, nil
}
