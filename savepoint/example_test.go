package savepoint_test

import (
	"context"
	"log"
	"os"
	"path/filepath"

	"github.com/weir/weir/savepoint"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// A job whose operator "limit" declares a weir.Value[int64] named "spent" can
// start from this savepoint, with its path in weir.Config.Restore.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	path := filepath.Join(dir, "first")

	editor := savepoint.New("card-limits")
	defer func() { check(editor.Close()) }()
	set, err := savepoint.State[string, int64]{Operator: "limit", Name: "spent"}.Values(ctx, editor)
	check(err)
	check(set("4111", 2500)) // once for each row of an export
	check(editor.Save(ctx, path))

	s, err := savepoint.Open(ctx, path)
	check(err)
	check(s.Dump(ctx, os.Stdout, savepoint.Filter{}))
	// Output:
	// {"operator":"limit","state":"spent","key":"4111","value":2500}
}
