package codec_test

import (
	"errors"
	"strconv"
	"testing"

	"github.com/weir/weir/internal/codec"
)

// upgraded returns what a stored Old becomes.
func upgraded[New, Old any](t *testing.T, old Old, migrations ...codec.Migration) (v New, u codec.Upgrade, err error) {
	t.Helper()
	u, err = mustFor[New](t).Plan().Upgrade(schemaOf[Old](t), migrations)
	if err != nil {
		return v, u, err
	}
	stored := encode(t, old)
	if u.Convert != nil {
		stored, err = u.Convert(nil, stored)
		if err != nil {
			return v, u, err
		}
	}
	return decode[New](t, stored), u, nil
}

func checkUpgrade[Old, New any](t *testing.T, old Old, want New, migrations ...codec.Migration) codec.Upgrade {
	t.Helper()
	nested, _, err := upgraded[everywhere[New]](t, spread(old), migrations...)
	got, u, err2 := upgraded[New](t, old, migrations...)
	if err := errors.Join(err, err2); err != nil {
		t.Fatal(err)
	}
	checkEqual(t, got, want)
	checkEqual(t, nested, spread(want))
	return u
}

func upgradeError[New, Old any](t *testing.T, old Old, migrations ...codec.Migration) error {
	t.Helper()
	_, _, err := upgraded[New](t, old, migrations...)
	return err
}

var spell = codec.Migrate(func(i int16) (string, error) { return strconv.Itoa(int(i)), nil })

type before struct {
	A int16
	B string
}

func TestUpgradeMatchesFieldsByName(t *testing.T) {
	type moved struct {
		B string
		A int64
	}
	u := checkUpgrade(t, before{-1, "b"}, moved{"b", -1})
	checkEqual(t, u.Changes, []string{"fields are reordered"})
	checkEqual(t, u.Loses, false)

	type other struct {
		C []int
		A int16
	}
	u = checkUpgrade(t, before{-1, "b"}, other{nil, -1})
	checkEqual(t, u.Changes, []string{"C: added", "B: dropped"})
	checkEqual(t, u.Loses, true)
	checkEqual(t, u.Renames, []string{"codec_test.other, stored as struct{A int16; B string}, has lost field B and gained C, which looks like a rename"})
	checkUpgrade(t, (*before)(nil), (*other)(nil))
}

func TestValueCanBecomeAPointer(t *testing.T) {
	type optional struct {
		A *int64
		B *string
	}
	u := checkUpgrade(t, before{-1, ""}, optional{new(int64(-1)), new("")})
	checkEqual(t, u.Changes, []string{"A: made a pointer", "B: made a pointer"})
	checkUpgrade(t, int16(0), (*int16)(nil), codec.Migrate(func(int16) (*int16, error) { return nil, nil }))
	if upgradeError[*string](t, int16(1)) == nil || upgradeError[int16](t, new(int16)) == nil {
		t.Error("a pointer to another type, or a pointer's end, needs no migration")
	}
}

func TestUpgradeLeavesAloneWhatCanBeRead(t *testing.T) {
	checkEqual(t, checkUpgrade(t, int16(3), int64(3), spell).Convert == nil, true)
	checkEqual(t, checkUpgrade(t, float32(1.5), 1.5).Convert == nil, true)
	checkEqual(t, checkUpgrade(t, "3", "3", spell).Convert == nil, true)
}

func TestUpgradeMigrates(t *testing.T) {
	u := checkUpgrade(t, before{7, "b"}, struct{ A, B string }{"7", "b"}, spell)
	checkEqual(t, u.Changes, []string{"A: int16 is migrated to string"})
	// A pointer is stored differently once what it points to can be nil.
	checkUpgrade(t, int16(7), []int16{7}, codec.Migrate(func(i int16) ([]int16, error) { return []int16{i}, nil }))
	checkUpgrade(t, []int16{7}, 1, codec.Migrate(func(s []int16) (int, error) { return len(s), nil }))
}

var hundredfold = codec.Migrate(func(i int16) (int64, error) { return 100 * int64(i), nil })

func TestFieldsLostAndGainedByDifferentStructsAreNoRename(t *testing.T) {
	type old struct{ In before }
	type now struct {
		In struct{ A int16 }
		C  int
	}
	u := checkUpgrade(t, old{before{1, "b"}}, now{In: struct{ A int16 }{1}})
	checkEqual(t, u.Changes, []string{"In.B: dropped", "C: added"})
	checkEqual(t, len(u.Renames), 0)
}

func TestMigrationFromExactlyTheStoredTypeRuns(t *testing.T) {
	type wide struct {
		A int64
		B string
	}
	looser := codec.Migrate(func(int32) (int64, error) { return -1, nil })
	checkEqual(t, checkUpgrade(t, int16(3), int64(300), looser, hundredfold).Used, []int{1})
	u := checkUpgrade(t, before{3, "b"}, wide{300, "b"}, hundredfold)
	checkEqual(t, u.Changes, []string{"A: int16 is migrated to int64"})
	checkUpgrade(t, before{3, "b"}, wide{3, "b!"}, hundredfold, codec.Migrate(func(v before) (wide, error) { return wide{int64(v.A), v.B + "!"}, nil }))
	checkUpgrade(t, int16(3), "3", codec.Migrate(func(int64) (string, error) { return "looser", nil }), spell)

	// Neither what has been migrated nor a third type is touched.
	checkEqual(t, checkUpgrade(t, int64(300), int64(300), hundredfold).Convert == nil, true)
	checkEqual(t, checkUpgrade(t, int8(3), int64(3), hundredfold).Convert == nil, true)

	type chain struct {
		Next *chain
		V    int16
	}
	type wideChain struct {
		Next *wideChain
		V    int64
	}
	u = checkUpgrade(t, chain{&chain{nil, 2}, 1}, wideChain{&wideChain{nil, 200}, 100}, hundredfold)
	checkEqual(t, u.Changes, []string{"V: int16 is migrated to int64"})
}

func TestMigrationThatCannotRunInAMapKeyIsRefused(t *testing.T) {
	checkError(t, upgradeError[map[int64]bool](t, map[int16]bool{}, hundredfold), "[key]", "int16 to int64")
	_, err := mustKey[struct{ A int64 }](t).Plan().UpgradeOrdered(mustKey[struct{ A int16 }](t).Plan().Schema(), []codec.Migration{hundredfold})
	checkError(t, err, "at A", "int16 to int64")
}

func TestUpgradeOfARecursiveType(t *testing.T) {
	type old struct {
		V    int16
		Next *old
	}
	type now struct {
		Next *now
		V    string
	}
	checkUpgrade(t, old{1, &old{2, nil}}, now{&now{nil, "2"}, "1"}, spell)
}

func TestUpgradeRefusals(t *testing.T) {
	checkError(t, upgradeError[[]struct{ A int8 }](t, []before{}), "[].A", "int16", "int8")
	checkError(t, upgradeError[struct{ C int }](t, before{}), "no field in common")
	checkError(t, upgradeError[map[string]int](t, map[int16]int{}, spell), "[key]", "int16", "string")
	checkError(t, upgradeError[[3]int](t, [2]int{}), "[2]int64", "[3]int64")
	checkError(t, upgradeError[string](t, int64(1), spell), "int64", "string")
	checkError(t, upgradeError[string](t, 1, codec.Migrate(func(int) (string, error) { panic("oops") })), "int to string", "oops")
}

func TestUpgradeOfKeysIsCanonical(t *testing.T) {
	old, now := mustKey[int16](t), mustKey[string](t)
	u, err := now.Plan().Upgrade(old.Plan().Schema(), []codec.Migration{spell})
	ordered, err2 := now.Plan().UpgradeOrdered(old.Plan().Schema(), []codec.Migration{spell})
	if err := errors.Join(err, err2); err != nil {
		t.Fatal(err)
	}
	key, err := u.Convert(nil, old.Append(nil, -300))
	entry, err2 := ordered.Convert(nil, old.AppendOrdered(nil, -300))
	checkEqual(t, errors.Join(err, err2), nil)
	checkEqual(t, key, now.Append(nil, "-300"))
	checkEqual(t, entry, now.AppendOrdered(nil, "-300"))
	_, err = now.Plan().UpgradeOrdered(old.Plan().Schema(), nil)
	checkError(t, err, "int16", "string")
}
