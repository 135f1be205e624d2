//go:build unix

package endtoend

import (
	"bytes"
	"encoding/json"
	"hash/fnv"
	"math/rand/v2"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/testing/testbackend"
	"github.com/weir/weir/internal/testing/testserver"
)

// topics are "orders" and "totals", on kfake or on Apache Kafka.
type topics interface {
	// address returns the value of a job's flag --brokers.
	address() string
	produce(records []*kgo.Record)
}

// A pipeline is a job with its input and output.
type pipeline struct {
	program string
	env     []string
	topics  topics
	// broker is nil unless the topics are kfake's.
	broker *broker
	// sink leads to the output. begins and commits match the first request of a commit
	// that matters, and the last.
	sink            *gate
	begins, commits func([]byte) bool
	model           func([]order) []string
	output          func() []string
}

// A rig feeds a pipeline, and starts its job.
type rig struct {
	pipeline
	t       *testing.T
	random  *rand.Rand
	store   *testserver.MinIO
	storage *gate
	bucket  string
	orders  []order
	// patience bounds the waits for a job.
	patience time.Duration

	// These are of the latest start.
	parallelism int
	// backend is an index into [testbackend.All].
	backend int
	started bool
}

func newRig(t *testing.T, store *testserver.MinIO, seed uint64, setUp func(*testing.T) pipeline) *rig {
	name := fnv.New64()
	name.Write([]byte(t.Name()))
	random := rand.New(rand.NewPCG(seed, name.Sum64()))
	return &rig{
		pipeline: setUp(t), t: t, random: random, backend: random.IntN(len(testbackend.All())),
		store: store, storage: newGate(t, strings.TrimPrefix(store.Endpoint, "http://")), bucket: store.Bucket(t),
		patience: testserver.Patience,
	}
}

func (r *rig) otherParallelism() int { return 1 + (r.parallelism+r.random.IntN(3))%4 }

func (r *rig) otherBackend() int {
	n := len(testbackend.All())
	return (r.backend + 1 + r.random.IntN(n-1)) % n
}

// feed adds input that has output.
func (r *rig) feed() {
	r.t.Helper()
	var records []*kgo.Record
	for _, o := range moreOrders(r.random, len(r.orders)) {
		value, err := json.Marshal(o)
		must(r.t, err)
		r.orders, records = append(r.orders, o), append(records, &kgo.Record{Topic: "orders", Partition: o.partition(), Value: value})
	}
	r.topics.produce(records)
}

func (r *rig) want(when string, want, got []string) {
	r.t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		r.t.Fatalf("the output %s (-want +got):\n%s", when, diff)
	}
}

// settle waits for the output of all input so far.
func (r *rig) settle(p *process) {
	r.t.Helper()
	want := r.model(r.orders)
	var got []string
	p.await("the output", func() bool {
		got = r.output()
		return len(got) >= len(want)
	})
	r.want("of a running job", want, got)
}

var noLag = regexp.MustCompile(`source_unread_records\S* 0\n`)

// finish closes the windows that were open during the faults, and stops the job.
func (r *rig) finish(p *process) {
	r.t.Helper()
	r.feed()
	r.settle(p)
	p.await("the metrics to show no lag", func() bool { return noLag.MatchString(p.get("/metrics")) })
	p.signal(syscall.SIGTERM)
	p.wantExit(0)
	r.want("at the end", r.model(r.orders), r.output())
	r.wantNoStoredSecret()
}

// A moment is a point on the way of a checkpoint's output, at which a gate can keep a job.
type moment int

const (
	storing    moment = iota // the checkpoint's metadata is on its way
	stored                   // it exists, but the job does not know
	beginning                // the job knows, and has sent no output yet
	committing               // all output is in an open transaction, and the commit on its way
	committed                // the output shows, but the job does not know
	moments
)

func (m moment) String() string {
	return [...]string{"storing", "stored", "beginning", "committing", "committed"}[m]
}

func storesMetadata(request []byte) bool {
	line, _, _ := bytes.Cut(request, []byte("\r\n"))
	return bytes.HasPrefix(line, []byte("PUT ")) && bytes.Contains(line, []byte("/state/checkpoints/"))
}

func (r *rig) arm(m moment) *trap {
	switch m {
	case storing, stored:
		return r.storage.arm(r.t, storesMetadata, m == stored)
	case beginning:
		return r.sink.arm(r.t, r.begins, false)
	default:
		return r.sink.arm(r.t, r.commits, m == committed)
	}
}

// holdAt keeps a job at a moment of a checkpoint that has output, with more input behind
// it. So whatever strikes next does so in the middle of work.
func (r *rig) holdAt(p *process, m moment) *trap {
	r.t.Helper()
	r.t.Log("holding the job at:", m)
	r.settle(p)
	// Checkpoints do not overlap, so while one is held, the next gathers the output.
	before, previous := r.model(r.orders), r.arm(storing)
	p.awaitTrap(previous)
	r.feed()
	after := r.model(r.orders)
	if len(after) <= len(before) {
		r.t.Fatal("the input has no output")
	}
	p.await("the output to reach the sink", func() bool { return p.status().written() >= len(after) })
	tr := r.arm(m)
	previous.release(true)
	p.awaitTrap(tr)
	r.feed()
	if m == committed {
		// Apache Kafka answers a commit before it shows.
		p.await("the commit to show", func() bool { return len(r.output()) >= len(after) })
		r.want("after a commit", after, r.output())
	} else {
		r.want("before a commit", before, r.output())
	}
	r.wantNoStoredSecret()
	faults.Add(1)
	return tr
}

func (r *rig) anyMoment() moment { return moment(r.random.IntN(int(moments))) }
