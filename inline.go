package weir

import "time"

// inlineHint is never called. Generic code is compiled in the user's package,
// which can inline the small helpers of a package that it does not import only
// if this one has inlined them too. Having the record path compiled here once
// makes it about 5% faster there.
//
//nolint:unused // see above
func inlineHint(job *Job, source Source[int, int], sink Sink[int, int]) {
	keyed := KeyBy(From(job, "", source), func(v int) int { return v })
	Reduce(keyed.Tumbling(time.Second), "", func(a, _ int) int { return a })
	To(ProcessFunc(keyed, "", func(*Context[int, int], Value[int], int) error { return nil }), "", sink)
}
