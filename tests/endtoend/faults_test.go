//go:build unix

package endtoend

import (
	"bytes"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/internal/testing/testserver"
)

func TestExactResults(t *testing.T) {
	store := testserver.StartMinIO(t)
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			// Tests that take a shared server away run first, and alone.
			alone := func(name string, setUp func(*testing.T) pipeline, test func(*rig)) {
				t.Run(name, func(t *testing.T) { test(newRig(t, store, seed, setUp)) })
			}
			alone("revenue without PostgreSQL", revenue, losePostgres)
			for job, setUp := range map[string]func(*testing.T) pipeline{"revenue": revenue, "relay": relay} {
				alone(job+" without S3", setUp, loseS3)
				for name, test := range map[string]func(*rig){
					"killed": kill, "killed while it recovers": killInRecovery, "rescaled": rescale,
					"frozen": freeze, "frozen while it starts": freezeInStart, "without Kafka": loseKafka, "described": describe,
				} {
					t.Run(job+" "+name, func(t *testing.T) {
						t.Parallel()
						test(newRig(t, store, seed, setUp))
					})
				}
			}
		})
	}
}

// kill strikes at each moment. What the dead job had sent is lost, or arrives just before
// its successor starts, or once that runs.
func kill(r *rig) {
	p := r.start()
	for _, m := range r.random.Perm(int(moments)) {
		held := r.holdAt(p, moment(m))
		p.kill()
		if fate := r.random.IntN(3); fate < 2 {
			held.release(fate == 1)
		}
		p = r.start()
		held.release(true)
	}
	r.finish(p)
}

// killInRecovery has one checkpoint's output pending at four starts in a row.
func killInRecovery(r *rig) {
	p := r.start()
	before := len(r.output())
	held := r.holdAt(p, stored)
	for _, m := range []moment{committing, committed, beginning} {
		p.kill()
		held.release(false)
		held = r.arm(m)
		p = r.launch()
		p.awaitTrap(held)
		if shown := len(r.output()) > before; shown != (m != committing) {
			r.t.Fatalf("at %v, pending output shows: %t", m, shown)
		}
		faults.Add(1)
	}
	p.kill()
	held.release(false)
	r.finish(r.start())
}

// rescale changes the parallelism of a running job, and then by a stop and a start.
func rescale(r *rig) {
	p := r.start()
	held := r.holdAt(p, r.anyMoment())
	r.parallelism = r.otherParallelism()
	answered := make(chan error, 1)
	go func() {
		_, err := p.call("/v1/rescale", fmt.Sprintf(`{"parallelism":%d}`, r.parallelism))
		answered <- err
	}()
	held.release(true)
	// Input keeps coming for as long as it takes.
	p.await("the rescale", func() bool {
		r.feed()
		return len(answered) > 0
	})
	must(r.t, <-answered)
	if got := p.status().parallelism(); got != r.parallelism {
		r.t.Fatalf("the parallelism is %d, want %d", got, r.parallelism)
	}

	held = r.holdAt(p, r.anyMoment())
	p.signal(syscall.SIGTERM)
	held.release(true)
	p.wantExit(0)
	r.feed()
	r.finish(r.start())
}

// freeze replaces a job that stands still, and wakes it when its successor has moved on.
func freeze(r *rig) {
	p := r.start()
	for _, m := range []moment{committing, r.anyMoment()} {
		frozen, held := p, r.holdAt(p, m)
		frozen.signal(syscall.SIGSTOP)
		p = r.start()
		// The successor has output under way too, which the other must not harm.
		next := r.holdAt(p, r.anyMoment())
		held.release(true)
		frozen.signal(syscall.SIGCONT)
		if r.random.IntN(2) == 0 || r.sink != r.broker.gate {
			next.release(true) // in PostgreSQL the old instance would wait for the successor's lock
		}
		frozen.wantExit(1)
		if !strings.Contains(frozen.Log(), checkpoint.ErrFenced.Error()) {
			r.t.Fatal("the old instance has failed without being fenced")
		}
		next.release(true)
	}
	r.finish(p)
}

// freezeInStart wakes a job amid its first requests to S3, after two others have come and
// moved on. It may then take over or fail, but one of the two must be left.
func freezeInStart(r *rig) {
	p := r.start()
	held := r.holdAt(p, r.anyMoment())
	p.kill()
	held.release(false)

	countdown := 1 + r.random.IntN(16)
	held = r.storage.arm(r.t, func(request []byte) bool {
		head := bytes.Contains(request, []byte(" HTTP/1.1\r\n"))
		if head {
			countdown--
		}
		return head && countdown <= 0
	}, r.random.IntN(2) == 0)
	frozen := r.launch()
	frozen.awaitTrap(held)
	frozen.signal(syscall.SIGSTOP)
	faults.Add(1)

	p = r.start()
	r.settle(p)
	p.kill()
	p = r.start()
	r.feed()
	r.settle(p)
	r.feed()
	held.release(true)
	frozen.signal(syscall.SIGCONT)
	testserver.Eventually(r.t, "one instance to end", func() bool { return frozen.Ended() || p.Ended() })
	if p.Ended() {
		p, frozen = frozen, p
		p.awaitRunning()
	}
	frozen.wantExit(1)
	r.finish(p)
}

// outage takes a server away from a job that is held, until the job has run into that.
func outage(r *rig, m moment, away, back func(), noticed func(*process) bool) {
	p := r.start()
	held := r.holdAt(p, m)
	away()
	held.release(m != stored && m != committed) // a reply that is held gets lost
	p.await("the job to miss the server", func() bool { return noticed(p) })
	back()
	r.finish(p)
}

func losePostgres(r *rig) {
	outage(r, r.anyMoment(), func() { database.Crash(r.t) }, func() { database.Start(r.t) },
		func(p *process) bool { return r.sink.refused.Load() > 0 && p.status().Restarts > 0 })
}

func loseS3(r *rig) {
	defer func() {
		if r.t.Failed() { // the other tests need it
			r.store.Kill()
			r.store.Start(r.t)
		}
	}()
	outage(r, r.anyMoment(), r.store.Kill, func() { r.store.Start(r.t) },
		func(p *process) bool {
			return r.storage.refused.Load() > 0 && (p.failedCheckpoints() > 0 || strings.Contains(p.status().Error, r.bucket))
		})
}

func loseKafka(r *rig) {
	outage(r, r.anyMoment(), r.broker.stop, func() { r.broker.start() },
		func(*process) bool { return r.broker.refused.Load() >= 5 })
}
