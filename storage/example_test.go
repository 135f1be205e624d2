package storage_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/weir/weir/storage"
)

// A name can be taken only once, so Create can decide who owns something.
func Example() {
	ctx := context.Background()
	store := storage.Memory()

	for _, owner := range []string{"first", "second"} {
		err := store.Create(ctx, "epochs/1", func(w io.Writer) error {
			_, err := io.WriteString(w, owner)
			return err
		})
		switch {
		case err == nil:
			fmt.Println(owner, "wins")
		case errors.Is(err, fs.ErrExist):
			fmt.Println(owner, "is too late")
		default:
			fmt.Println(owner, "cannot tell:", err)
		}
	}
	fmt.Println(store.List(ctx, "epochs"))
	// Output:
	// first wins
	// second is too late
	// [epochs/1] <nil>
}
