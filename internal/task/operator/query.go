package operator

import (
	"fmt"

	"github.com/weir/weir/internal/codec"
)

type query struct {
	schema codec.Schema
	read   func() ([]byte, error)
}

// Queryable lets a state be read from outside the job. read returns the value of the current key.
func Queryable[V any, K comparable](k *Keyed[K], name string, read func() (v V, found bool, err error)) {
	c, err := codec.For[V](k.Codecs...)
	if err != nil {
		k.Mistake(fmt.Errorf("state %q cannot be queried: %w", name, err))
		return
	}
	if k.queries == nil {
		k.queries = map[string]query{}
	}
	k.queries[name] = query{c.Plan().Schema(), func() ([]byte, error) {
		v, found, err := read()
		if !found || err != nil {
			return nil, err
		}
		return c.Append(nil, &v)
	}}
}

// Query implements [Querier].
func (k *Keyed[K]) Query(state string, canonical []byte) ([]byte, error) {
	key, _, err := k.spec.Keys.Decode(canonical)
	if err != nil {
		return nil, err
	}
	k.Space.SelectKey(key)
	defer k.Space.Step()
	return k.queries[state].read()
}
