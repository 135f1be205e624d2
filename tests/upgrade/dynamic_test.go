package upgrade

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/weir/weir/savepoint"
)

// A document prints with its Go types, so that the output shows whether one has changed.
type document map[string]any

func (d document) String() string { return fmt.Sprintf("%#v", d) }

var documents = version[int, document]{key: same, value: func(i int) document {
	return document{
		"n": float64(i), "id": json.Number("18446744073709551616"), "note": "plain",
		"odd": []any{math.Copysign(0, -1), json.Number("1"), "\xff", nil, []any(nil), []any{}, map[string]any(nil), map[string]any{}},
	}
}}

func TestJSONValuesInEveryKindOfState(t *testing.T) {
	onEachBackend(t, func(r *rig) {
		path := r.stopAt(documents.build, half)
		dump := r.dump(path, savepoint.Filter{})
		reloaded := r.save(savepoint.Edit(r.open(path)), func(e *savepoint.Editor) { r.load(e, dump...) })
		if differences := r.diff(path, reloaded); len(differences) > 0 {
			r.Fatalf("loading its own dump has changed the savepoint: %s", differences[0])
		}

		line := r.dump(path, savepoint.Filter{Operator: "keep", State: "value"})[0]
		changed := strings.Replace(line, `"plain"`, `{"by":["hand",9007199254740993]}`, 1)
		edited := r.save(savepoint.Edit(r.open(path)), func(e *savepoint.Editor) { r.load(e, changed) })
		r.wantLines(r.diff(path, edited), []string{strings.TrimSpace(line) + " -> " + strings.TrimSpace(changed)})

		r.restore(reloaded)
		r.cfg.Parallelism = 3
		r.wantExact(documents.build)
	})
}
