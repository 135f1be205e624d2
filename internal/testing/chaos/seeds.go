package chaos

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// The environment variables that choose seeds.
const (
	SeedVariable  = "WEIR_CHAOS_SEED"
	SeedsVariable = "WEIR_CHAOS_SEEDS"
)

// Seeds returns the range of seeds that the environment asks for, or else 1 to n.
func Seeds(n int) (first, last uint64, err error) {
	if text := os.Getenv(SeedVariable); text != "" {
		first, err = strconv.ParseUint(text, 10, 63)
		if err != nil {
			return 0, 0, fmt.Errorf("%s is %q; it must be a number", SeedVariable, text)
		}
		return first, first, nil
	}
	text := cmp.Or(os.Getenv(SeedsVariable), strconv.Itoa(n))
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		from, to = "1", text
	}
	first, err1 := strconv.ParseUint(from, 10, 63)
	last, err2 := strconv.ParseUint(to, 10, 63)
	if err1 != nil || err2 != nil || first > last {
		return 0, 0, fmt.Errorf("the seeds are %q; they must be a positive count or, in %s, a range such as 100-199", text, SeedsVariable)
	}
	return first, last, nil
}
