package cluster_test

import (
	"github.com/weir/weir"
	"github.com/weir/weir/cli"
	"github.com/weir/weir/connector/file"
)

// This import adds the commands coordinator and worker.
import _ "github.com/weir/weir/cluster"

// This is all of a program's func main. It is the same with and without a cluster.
func Example() {
	cli.Main(cli.App{
		Name: "distinct",
		Build: func(job *weir.Job) error {
			lines := weir.KeyBy(weir.From(job, "lines", file.Lines("/shared/in")), func(s string) string { return s })
			distinct := weir.ProcessFunc(lines, "distinct", func(c *weir.Context[string, string], seen weir.Value[bool], line string) error {
				if !seen.Get() {
					seen.Set(true)
					c.Emit(line)
				}
				return nil
			})
			weir.To(distinct, "out", file.LinesSink("/shared/out"))
			return nil
		},
	})
}
