//go:build unix

package endtoend

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
)

func TestStormOnApacheKafka(t *testing.T) {
	if *kills <= 0 {
		t.Skip("takes a minute or more: ask for it with -kills N")
	}
	if *brokers != 1 && *brokers != 3 {
		t.Fatal("-brokers must be 1 or 3")
	}
	testserver.RequireKafka(t)
	store := testserver.StartMinIO(t)
	// The storms run in turn, since each has its own JVMs.
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Run("revenue", func(t *testing.T) {
				kafka := newApache(t, *brokers, false)
				r := newRig(t, store, seed, func(t *testing.T) pipeline { return revenueOn(t, kafka) })
				(&storm{rig: r, kafka: kafka}).run()
			})
			t.Run("relay", func(t *testing.T) {
				kafka := newApache(t, *brokers, true)
				r := newRig(t, store, seed, func(t *testing.T) pipeline { return relayOn(t, kafka, kafka.gates[0], kafka.totalsSoFar) })
				(&storm{rig: r, kafka: kafka}).run()
				r.want("as Kafka's own consumer reads it", r.model(r.orders), groupByShop(kafka.readByJava("totals")))
			})
		})
	}
}

// A storm strikes a job and its brokers in turn, always while the job has output to deliver.
type storm struct {
	*rig
	kafka *apache
	job   *process

	jobKills, brokerKills, freezes int
}

// A strike harms the job or a broker while a trap holds the job, and repairs the harm.
type strike struct {
	name string
	hit  func(held *trap, broker int)
}

// run deals whole rounds, so that even a short storm has every kind of strike.
func (s *storm) run() {
	round := []strike{{"kill the job", s.killJob}, {"kill the job", s.killJob}, {"kill a broker", s.killBroker}, {"kill both", s.killBoth}}
	if *brokers > 1 {
		round = append(round, strike{"freeze a broker", s.freezeBroker}, strike{"kill two brokers", s.killQuorum})
	}
	s.patience = failoverPatience
	s.job = s.start()
	for s.jobKills+s.brokerKills < *kills {
		for _, i := range s.random.Perm(len(round)) {
			began := time.Now()
			broker := s.kafka.anyLeader(s.random)
			round[i].hit(s.holdWithWork(), broker)
			s.settle(s.job)
			s.t.Logf("%s (broker %d): exact after %v", round[i].name, broker, time.Since(began).Round(100*time.Millisecond))
		}
	}
	s.finish(s.job)
	s.t.Logf("%d orders are exact through %d kills of the job, and %d kills and %d freezes of brokers",
		len(s.orders), s.jobKills, s.brokerKills, s.freezes)
}

// holdWithWork returns a trap that keeps the job from delivering its newest input. Half the time
// the job stands at a moment of a commit. Else it has just been let go from there, and is somewhere
// in what follows.
func (s *storm) holdWithWork() *trap {
	held := s.holdAt(s.job, s.anyMoment())
	if s.random.IntN(2) == 0 {
		return held
	}
	next := s.arm(storing)
	held.release(true)
	time.Sleep(time.Duration(s.random.Int64N(int64(20 * time.Millisecond))))
	return next
}

// wantWorkLeft makes sure that a strike counts.
func (s *storm) wantWorkLeft() {
	s.t.Helper()
	if len(s.output()) >= len(s.model(s.orders)) {
		s.t.Fatal("the strike has found no work under way")
	}
}

// killJob loses what the job had sent, or has it arrive before its successor starts, or once that runs.
func (s *storm) killJob(held *trap, _ int) {
	s.job.kill()
	s.wantWorkLeft()
	s.jobKills++
	// A trap that has caught nothing must not catch the successor.
	if fate := s.random.IntN(3); fate < 2 || !isClosed(held.sprung) {
		held.release(fate == 1)
	}
	s.job = s.start()
	held.release(true)
}

func (s *storm) killBrokers(held *trap, ids ...int) {
	for _, id := range ids {
		s.kafka.Kill(id)
	}
	s.wantWorkLeft()
	s.brokerKills += len(ids)
	held.release(true)
}

// goOnWithoutABroker demands output from a cluster that can spare one.
func (s *storm) goOnWithoutABroker() {
	if *brokers > 1 {
		s.feed()
		s.settle(s.job)
	}
}

func (s *storm) killBroker(held *trap, broker int) {
	s.killBrokers(held, broker)
	s.goOnWithoutABroker()
	s.kafka.restart(broker)
}

// killBoth has the job recover while the broker is away, and while it starts.
func (s *storm) killBoth(held *trap, broker int) {
	s.job.kill()
	s.jobKills++
	s.killBrokers(held, broker)
	s.job = s.launch()
	s.kafka.restart(broker)
	s.job.awaitRunning()
}

// killQuorum leaves a broker that can neither take a write nor hear of a change.
func (s *storm) killQuorum(held *trap, broker int) {
	other := (broker + 1) % *brokers
	s.killBrokers(held, broker, other)
	s.kafka.restart(broker, other)
}

// freezeBroker wakes a leader after the others have taken over. It then reads the requests that it
// was sent long ago, while the job has new ones under way.
func (s *storm) freezeBroker(held *trap, broker int) {
	must(s.t, s.kafka.Freeze(broker))
	s.wantWorkLeft()
	s.freezes++
	held.release(true)
	s.goOnWithoutABroker()
	s.feed()
	must(s.t, s.kafka.Thaw(broker))
}
