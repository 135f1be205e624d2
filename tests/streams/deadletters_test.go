package streams

import (
	"context"
	"errors"
	"math"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/weirtest"
)

func TestSinkSetsAsideOnlyBadRecords(t *testing.T) {
	t.Parallel()
	// Package codec refuses this type, so its letters are printed by package fmt.
	type event = map[float64]error
	run := func(failure error) ([]weir.DeadLetter[string], error) {
		job := weir.NewJob("test", weir.Config{Logger: quiet})
		events := weir.From(job, "in", weirtest.Records([]event{{math.NaN(): nil}}))
		out := weir.To(events, "out", weir.EachFunc(func(context.Context, event) error { return failure }))
		letters := weirtest.NewOutput[weir.DeadLetter[string]]("letters")
		letters.Collect(out.DeadLetters())
		err := job.Run(t.Context())
		return letters.Committed(), err
	}
	letters, err := run(weir.BadRecord(errors.New("x is NaN")))
	if err != nil {
		t.Fatal(err)
	}
	expect(t, letters, weir.DeadLetter[string]{Record: "map[NaN:<nil>]", Error: "x is NaN"})

	letters, err = run(restart.Permanent(errors.New("the disk is full")))
	testutil.ErrorContains(t, err, "the disk is full")
	expect(t, letters)
}

func TestDeadLettersOfASinkMustBeRead(t *testing.T) {
	t.Parallel()
	job := weir.NewJob("test", weir.Config{Logger: quiet})
	weir.To(weir.From(job, "in", weirtest.Records([]int{1})), "out", weirtest.NewOutput[int]("out").Sink()).DeadLetters()
	testutil.ErrorContains(t, job.Run(t.Context()), `operator "out": nothing reads its dead letters`)
}
