package file

import "github.com/weir/weir"

// A Target is a sink that is in a job already. It has the options of both.
//
// The options of the sink return the [Sink], so keep the Target in a variable to use both kinds:
//
//	out := file.ToJSONLines(totals, "totals", "out")
//	out.Gzip()
//	refused := out.DeadLetters()
type Target[T any] struct {
	*Sink[T]
	weir.Outlet
}

// ToJSONLines writes a stream to a [JSONLinesSink]. Unlike [weir.To], it needs no type argument:
//
//	file.ToJSONLines(totals, "totals", "out").Gzip()
func ToJSONLines[T any](s weir.Stream[T], name, dir string) Target[T] {
	sink := JSONLinesSink[T](dir)
	return Target[T]{sink, weir.To(s, name, sink)}
}

// ToCSV is like [ToJSONLines], for a [CSVSink].
func ToCSV[T any](s weir.Stream[T], name, dir string) Target[T] {
	sink := CSVSink[T](dir)
	return Target[T]{sink, weir.To(s, name, sink)}
}
