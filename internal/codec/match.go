package codec

import (
	"errors"
	"fmt"
	"reflect"
)

// A matcher says which migration applies to a part of one stored schema.
type matcher struct {
	stored     Labels
	migrations []Migration
	compile    func(reflect.Type) (*node, error)
}

func newMatcher(stored *Schema, migrations []Migration, compile func(reflect.Type) (*node, error)) matcher {
	return matcher{LabelsOf(stored), migrations, compile}
}

// compare reports whether n reads a part of the stored schema, and whether it is that
// part exactly.
func (m matcher) compare(n *node, stored *Schema) (exact bool, err error) {
	schema := describe(n)
	own := LabelsOf(&schema)
	forth := comparison{now: own, stored: m.stored, assumed: map[[2]*Schema]bool{}}
	back := comparison{now: m.stored, stored: own, assumed: map[[2]*Schema]bool{}}
	err = forth.reads(&schema, stored)
	return err == nil && back.reads(stored, &schema) == nil, err
}

// find returns the index of the migration from stored to now, and the plan of its old
// type, which is nil if there is none.
func (m matcher) find(now *node, stored *Schema) (index int, old *node) {
	current, refusal := m.compare(now, stored)
	if current {
		return 0, nil // Otherwise a migration would run again at every start.
	}
	for i, migration := range m.migrations {
		if migration.to != now.typ {
			continue
		}
		from, err := m.compile(migration.from)
		if err != nil {
			continue
		}
		if exact, err := m.compare(from, stored); exact {
			return i, from
		} else if err == nil && refusal != nil && old == nil {
			index, old = i, from
		}
	}
	return index, old
}

// untouched returns nil if what is stored can stay as it is: now reads it, and no
// migration applies to any part of it.
func (m matcher) untouched(now *node, stored *Schema) error {
	if exact, err := m.compare(now, stored); exact || err != nil {
		return err
	}
	return m.unmigrated(now, stored, map[pairing]bool{})
}

// unmigrated walks two types of the same shape. Its error reaches the user only for
// the keys of maps, whose parts cannot be migrated.
func (m matcher) unmigrated(now *node, stored *Schema, seen map[pairing]bool) error {
	stored = m.stored.Resolve(stored)
	if now == nil || seen[pairing{now, stored}] {
		return nil
	}
	seen[pairing{now, stored}] = true
	if _, old := m.find(now, stored); old != nil {
		return fmt.Errorf("the migration from %v to %v cannot run in a map's key, so the type around it needs one", old.typ, now.typ)
	}
	for i, f := range now.fields {
		if err := m.unmigrated(f.node, &stored.Fields[i].Type, seen); err != nil {
			return at("."+f.name, err)
		}
	}
	if err := m.unmigrated(now.key, stored.Key, seen); err != nil {
		return at("[key]", err)
	}
	return m.unmigrated(now.elem, stored.Elem, seen)
}

// CheckMigration returns why m could never apply, to a value or to a key.
func CheckMigration(m Migration, customs []Custom) error {
	if m.apply == nil {
		return errors.New("a migration must come from codec.Migrate, with a function")
	}
	check := func(compile func(reflect.Type) (*node, error)) error {
		old, err := compile(m.from)
		if err != nil {
			return fmt.Errorf("%v cannot be stored: %w", m.from, err)
		}
		now, err := compile(m.to)
		if err != nil {
			return fmt.Errorf("%v cannot be stored: %w", m.to, err)
		}
		if a, b := describe(old), describe(now); a.Reads(b) == nil && b.Reads(a) == nil {
			return fmt.Errorf("both are stored as %v, so old values cannot be told from new ones; give the new type another form, such as a struct", a)
		}
		return nil
	}
	if err := check(func(t reflect.Type) (*node, error) { return compile(t, customs) }); err != nil && check(compileKey) != nil {
		return fmt.Errorf("its migration from %v to %v can never run: %w", m.from, m.to, err)
	}
	return nil
}
