package graph

// A Pattern says which producer subtasks of a data set are wired to which
// consumer subtasks. The wiring is computed on demand, so that a graph does not
// grow with the square of its parallelism.
type Pattern uint8

const (
	// Pointwise divides the side with more subtasks among those of the other.
	Pointwise Pattern = iota
	// AllToAll wires every producer to every consumer.
	AllToAll
)

var patternNames = []string{Pointwise: "pointwise", AllToAll: "all-to-all"}

func (p Pattern) String() string { return enumName(patternNames, p) }

// MarshalText returns the same name as String.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// A Span holds the subtasks from Start up to, but not including, End.
type Span struct{ Start, End int }

// Producers returns the producer subtasks that a consumer subtask reads, given
// the parallelism of each side. The span is never empty.
func (p Pattern) Producers(consumer, producers, consumers int) Span {
	if p == AllToAll {
		return Span{0, producers}
	}
	start := consumer * producers / consumers
	if producers < consumers {
		return Span{start, start + 1}
	}
	return Span{start, (consumer + 1) * producers / consumers}
}

// Consumers returns the consumer subtasks that read a producer subtask. It
// inverts [Pattern.Producers].
func (p Pattern) Consumers(producer, producers, consumers int) Span {
	if p == AllToAll {
		return Span{0, consumers}
	}
	end := ceilDiv((producer+1)*consumers, producers)
	if producers >= consumers {
		return Span{end - 1, end}
	}
	return Span{ceilDiv(producer*consumers, producers), end}
}

func (p Partitioner) pattern() Pattern {
	if p == Forward || p == Rescale {
		return Pointwise
	}
	return AllToAll
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
