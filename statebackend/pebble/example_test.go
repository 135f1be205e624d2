package pebble_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weir/weir"
	"github.com/weir/weir/statebackend/pebble"
)

// This job drops repeated words, of which there may be more than fit in memory.
func ExampleNew() {
	ctx := context.Background()
	job := weir.NewJob("distinct", weir.Config{Backend: pebble.New(), StateMemory: 64 << 20})
	words := weir.NewInbox[string](job, "words")
	distinct := weir.ProcessFunc(weir.KeyBy(words.Stream(), func(w string) string { return w }), "distinct",
		func(c *weir.Context[string, string], seen weir.Value[bool], w string) error {
			if !seen.Get() {
				seen.Set(true)
				c.Emit(w)
			}
			return nil
		})
	weir.To(distinct, "out", weir.EachFunc(func(_ context.Context, w string) error {
		_, err := fmt.Println(w)
		return err
	}))

	for _, w := range []string{"weir", "lock", "weir"} {
		if _, err := words.Push(ctx, w); err != nil {
			log.Fatal(err)
		}
	}
	words.Close()
	if err := job.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// weir
	// lock
}
