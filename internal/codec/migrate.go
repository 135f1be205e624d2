package codec

import (
	"fmt"
	"reflect"
	"unsafe"
)

// A Migration turns stored values of a former type into those of today's.
type Migration struct {
	from, to reflect.Type
	apply    func(from, to unsafe.Pointer) error
}

// Migrate implements the function of the same name in the public package codec.
func Migrate[Old, New any](f func(Old) (New, error)) Migration {
	if f == nil {
		return Migration{}
	}
	return Migration{reflect.TypeFor[Old](), reflect.TypeFor[New](), func(from, to unsafe.Pointer) (err error) {
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("panic: %v", p)
			}
		}()
		*(*New)(to), err = f(*(*Old)(from))
		return err
	}}
}

// run migrates the value that read decodes, and returns where the result is.
func (m Migration) run(read func(unsafe.Pointer) error) (unsafe.Pointer, error) {
	from, to := address(variable(m.from)), address(variable(m.to))
	if err := read(from); err != nil {
		return nil, err
	}
	if err := m.apply(from, to); err != nil {
		return nil, fmt.Errorf("migrate %v to %v: %w", m.from, m.to, err)
	}
	return to, nil
}

// An Upgrade leads from stored bytes to those of a codec.
type Upgrade struct {
	// Convert appends the new form of one value. It is nil if the stored form can
	// be read as it is.
	Convert func(dst, src []byte) ([]byte, error)
	// Changes say in words what Convert does.
	Changes []string
	// Loses says that one of the changes drops a field.
	Loses bool
	// Renames describes each struct that both loses and gains fields. Convert
	// drops the former, so the caller must refuse unless the user has allowed that.
	Renames []string
	// Used has the indexes of the migrations that apply. It is set beside an error too.
	Used []int
}

// Upgrade finds the way from values that were stored under another schema.
// Fields are matched by name: a new one is zero, and one that is gone is
// dropped. Any other change takes a migration, or else is an error that names
// the field and both types. A migration that applies comes before all that.
func (p *Plan) Upgrade(stored Schema, migrations []Migration) (Upgrade, error) {
	return upgrade(p.root, stored, migrations, func(t reflect.Type) (*node, error) { return compile(t, p.customs) })
}

// Upgrade is [Plan.Upgrade] for keys. Two keys may become one.
func (k *KeyPlan) Upgrade(stored Schema, migrations []Migration) (Upgrade, error) {
	return upgrade(k.root, stored, migrations, compileKey)
}

// UpgradeOrdered is Upgrade for the form that [KeyPlan.AppendOrdered] writes. Every
// change but a widened number takes a migration of the whole key.
func (k *KeyPlan) UpgradeOrdered(stored Schema, migrations []Migration) (Upgrade, error) {
	match := newMatcher(&stored, migrations, compileKey)
	i, old := match.find(k.root, &stored)
	if old == nil {
		return Upgrade{}, match.untouched(k.root, &stored)
	}
	m, steps := migrations[i], flatten(nil, old, 0)
	return Upgrade{Changes: []string{m.String()}, Used: []int{i}, Convert: func(dst, src []byte) ([]byte, error) {
		key, err := m.run(func(p unsafe.Pointer) error {
			_, err := decodeOrdered(src, steps, p)
			return err
		})
		if err != nil {
			return nil, err
		}
		return appendOrdered(dst, k.steps, key), nil
	}}, nil
}

// Unused returns the note for a migration that has found nothing to convert.
func Unused(m Migration) string {
	return fmt.Sprintf("the migration from %v to %v is not used", m.from, m.to)
}

func (m Migration) String() string { return fmt.Sprintf("%v is migrated to %v", m.from, m.to) }
