package weirtest

import (
	"fmt"
	"reflect"
	"slices"
)

func (t Trial[T]) compare(clean, got []T, mayRepeat bool) error {
	if t.Compare != nil {
		return t.Compare(clean, got)
	}
	missing, surplus := difference(clean, got)
	var found string
	if len(missing) > 0 {
		found += fmt.Sprintf("; %d missing, first %+v", len(missing), missing[0])
	}
	if len(surplus) > 0 && !mayRepeat {
		found += fmt.Sprintf("; %d surplus, first %+v", len(surplus), surplus[0])
	}
	if found == "" {
		return nil
	}
	return fmt.Errorf("%d records are committed, and %d in a clean run%s", len(got), len(clean), found)
}

// difference pairs equal records off, and returns the rest of each side.
func difference[T any](a, b []T) (onlyA, onlyB []T) {
	// Records that print alike are paired in linear time. That leaves those with
	// pointers, which print as addresses.
	onlyB = unlike(b, a)
	for _, v := range unlike(a, b) {
		if i := slices.IndexFunc(onlyB, func(w T) bool { return reflect.DeepEqual(v, w) }); i >= 0 {
			onlyB = slices.Delete(onlyB, i, i+1)
		} else {
			onlyA = append(onlyA, v)
		}
	}
	return onlyA, onlyB
}

// unlike returns the records for which others has no partner that prints the same.
func unlike[T any](records, others []T) (rest []T) {
	partners := map[string]int{}
	for _, v := range others {
		partners[fmt.Sprintf("%#v", v)]++
	}
	for _, v := range records {
		if text := fmt.Sprintf("%#v", v); partners[text] > 0 {
			partners[text]--
		} else {
			rest = append(rest, v)
		}
	}
	return rest
}
