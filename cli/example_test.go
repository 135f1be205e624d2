package cli_test

import (
	"context"
	"os"

	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/cli"
	"github.com/weir/weir/connector/file"
)

type Payment struct {
	Card  string
	Cents int64
}

// This is all of a program's func main.
func ExampleMain() {
	var input string
	cli.Main(cli.App{
		Name:     "card-limits",
		Flags:    func(f *pflag.FlagSet) { f.StringVar(&input, "input", "", "folder of payments") },
		Required: []string{"input"},
		Build: func(job *weir.Job) error {
			payments := weir.From(job, "payments", file.JSONLines[Payment](input))
			large := weir.Filter(payments, func(p Payment) bool { return p.Cents > 100_000 })
			weir.To(large, "large", file.JSONLinesSink[Payment]("out"))
			return nil
		},
	})
}

func ExampleApp_Execute() {
	app := cli.App{
		Name: "copy",
		Build: func(job *weir.Job) error {
			weir.To(weir.From(job, "lines", file.Lines("in")), "out", file.LinesSink("out"))
			return nil
		},
	}
	app.Execute(context.Background(), []string{"plan", "--parallelism", "2"}, os.Stdout, os.Stderr)
	// Output:
	// copy: job layer
	//
	// lines → out
	//     parallelism 2 (max 128), group default
}
