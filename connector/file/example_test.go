package file_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
)

// This job copies the large payments of a CSV file into JSON Lines.
func Example() {
	type Payment struct {
		Card  string `json:"card"`
		Cents int64  `json:"cents"`
	}
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	in, out := filepath.Join(dir, "in.csv"), filepath.Join(dir, "out")
	if err := os.WriteFile(in, []byte("card,cents\nvisa,60000\namex,500\n"), 0o666); err != nil {
		log.Panic(err)
	}

	job := weir.NewJob("large", weir.Config{CheckpointDir: filepath.Join(dir, "state")})
	payments := weir.From(job, "payments", file.CSV[Payment](in))
	large := weir.Filter(payments, func(p Payment) bool { return p.Cents > 1000 })
	file.ToJSONLines(large, "large", out)
	if err := job.Run(context.Background()); err != nil {
		log.Panic(err)
	}

	parts, _ := filepath.Glob(filepath.Join(out, "part-*.jsonl"))
	for _, part := range parts {
		lines, err := os.ReadFile(part)
		if err != nil {
			log.Panic(err)
		}
		fmt.Print(string(lines))
	}
	// Output: {"card":"visa","cents":60000}
}
