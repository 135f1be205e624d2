package execution_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weir/weir"
)

func ExampleStatus() {
	ctx := context.Background()
	job := weir.NewJob("evens", weir.Config{})
	numbers := weir.NewInbox[int](job, "numbers")
	evens := weir.Filter(numbers.Stream(), func(n int) bool { return n%2 == 0 }).Name("even")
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
	fmt.Println(status.Job, status.State)
	for _, operator := range status.Operators {
		fmt.Println(operator.Name, operator.Read, operator.Written)
	}
	// Output:
	// evens finished
	// numbers 10 0
	// even 0 0
	// out 0 5
}
