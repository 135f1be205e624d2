package execution_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
)

func ExampleStatus() {
	ctx := context.Background()
	job := weir.NewJob("evens", weir.Config{})
	numbers := weir.NewInbox[int](job, "numbers")
	evens := weir.Filter(numbers.Stream(), func(n int) bool { return n%2 == 0 })
	weir.To(evens, "out", weir.EachFunc(func(context.Context, int) error { return nil }))
	for n := range 10 {
		if _, err := numbers.Push(ctx, n); err != nil {
			log.Fatal(err)
		}
	}
	numbers.Close()

	handle, err := job.Start(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if err := handle.Wait(); err != nil {
		log.Fatal(err)
	}
	status := handle.Status()
	fmt.Println("finished:", status.State == execution.Finished)
	for _, operator := range status.Operators {
		if operator.Read+operator.Written > 0 { // only sources and sinks count
			fmt.Printf("%s: read %d, written %d\n", operator.Name, operator.Read, operator.Written)
		}
	}
	// Output:
	// finished: true
	// numbers: read 10, written 0
	// out: read 0, written 5
}
