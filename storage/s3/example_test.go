package s3_test

import (
	"context"
	"log"
	"os"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/savepoint"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/storage/s3"
)

// This job keeps its checkpoints in a bucket, and the newest is then read from there.
// The endpoint and the credentials come from the environment.
func ExampleNew() {
	ctx := context.Background()
	scheme := s3.New(s3.Options{})
	job := weir.NewJob("copy", weir.Config{CheckpointDir: "s3://bucket/job/state", Schemes: []storage.Scheme{scheme}})
	weir.To(weir.From(job, "lines", file.Lines("in")), "out", file.LinesSink("out"))
	if err := job.Run(ctx); err != nil {
		log.Fatal(err)
	}

	s, err := savepoint.Open(ctx, "s3://bucket/job/state", scheme)
	if err != nil {
		log.Fatal(err)
	}
	if err := s.Dump(ctx, os.Stdout, savepoint.Filter{}); err != nil {
		log.Fatal(err)
	}
}
