// Package weirtest drives a job step by step, and shows its output and state.
//
// The job runs on the production engine inside a [testing/synctest] bubble.
// Each step returns once the job has done all that follows from it, so a test
// never sleeps or polls, and the clock moves only in [Harness.Advance].
//
//	func TestLimit(t *testing.T) {
//		weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
//			payments, alerts := weirtest.Operator(h, limit)
//			payments.Send(Payment{"visa", 60})
//			h.Checkpoint()
//
//			h.Crash()
//			h.Config.Parallelism = 3
//			h.Restore()
//
//			payments.Send(Payment{"visa", 70})
//			if got := alerts.Take(); len(got) != 1 {
//				t.Errorf("got alerts %v, want one", got)
//			}
//		})
//	}
//
// [Operator] tests a function from one stream to another. For any other shape,
// make an [Input] for each source and an [Output] for each sink, and join them
// in [Harness.Start]. [Value], [List] and [Map] read the state of a key.
//
// [Chaos] runs a whole job under seeded faults, and checks that its committed
// output stays the same. [SourceContract] and [SinkContract] test a connector.
//
// All methods belong to the test's goroutine. The job must not wait for anything
// outside the bubble, such as a socket: give it fakes.
package weirtest
