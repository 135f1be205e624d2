// Components finds the connected components of a graph. It shows a loop: each vertex
// tells its neighbours the lowest vertex that it knows of, until none learns anything new.
//
//	go run ./examples/components run --input examples/components/edges.csv --output out
package main

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/weir/weir"
	"github.com/weir/weir/cli"
	"github.com/weir/weir/connector/file"
)

type edge struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// A member names its component by the lowest vertex in it.
type member struct {
	Vertex    int64 `json:"vertex"`
	Component int64 `json:"component"`
}

// A note tells a vertex of another in its component, which may be a new neighbour.
type note struct {
	To, About int64
	Neighbour bool
}

const learnt weir.Tag[member] = "learnt"

type vertex struct {
	lowest     weir.Value[int64]
	neighbours weir.List[int64]
	learnt     weir.SideOutput[member]
}

func newVertex(s *weir.Setup[int64, note]) *vertex {
	return &vertex{weir.NewValue[int64](s, "lowest", weir.Queryable()), weir.NewList[int64](s, "neighbours"), weir.NewSideOutput(s, learnt)}
}

func (v *vertex) Process(c *weir.Context[int64, note], n note) error {
	before, known := v.lowest.Lookup()
	if !known {
		before = n.To
	}
	lowest := min(before, n.About)
	if lowest < before || !known {
		v.lowest.Set(lowest)
		v.learnt.Emit(member{n.To, lowest})
		for neighbour := range v.neighbours.All() {
			c.Emit(note{To: neighbour, About: lowest})
		}
	}
	if n.Neighbour {
		v.neighbours.Append(n.About)
		c.Emit(note{To: n.About, About: lowest})
	}
	return nil
}

func components(edges weir.Stream[edge]) weir.Stream[member] {
	// The whole graph is of one moment, so a window closes when the loop has ended.
	edges.EventTime(func(edge) time.Time { return time.Unix(0, 0) }, weir.Forever)
	notes := weir.FlatMap(edges, func(e edge, emit func(note)) error {
		emit(note{e.From, e.To, true})
		emit(note{e.To, e.From, true})
		return nil
	})
	guesses := weir.Loop(notes, "spread", func(notes weir.Stream[note]) (weir.Stream[note], weir.Stream[member]) {
		again := weir.Process(weir.KeyBy(notes, func(n note) int64 { return n.To }), "vertices", newVertex)
		return again, weir.Side(again, learnt)
	})
	byVertex := weir.KeyBy(guesses, func(m member) int64 { return m.Vertex })
	best := weir.Reduce(byVertex.Tumbling(time.Hour), "best", func(a, b member) member { return member{a.Vertex, min(a.Component, b.Component)} })
	return weir.Map(best, func(r weir.Result[int64, member]) member { return r.Value })
}

func app() cli.App {
	var input, output string
	return cli.App{
		Name:  "components",
		Short: "Find the connected components of a graph",
		Flags: func(f *pflag.FlagSet) {
			f.StringVar(&input, "input", "", "CSV with the columns from and to")
			f.StringVar(&output, "output", "", "folder for each vertex's component")
		},
		Required: []string{"input", "output"},
		Build: func(job *weir.Job) error {
			file.ToJSONLines(components(weir.From(job, "edges", file.CSV[edge](input))), "members", output)
			return nil
		},
	}
}

func main() { cli.Main(app()) }
