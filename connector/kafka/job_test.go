package kafka_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"math"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/weirtest"
)

func TestRecordThatCannotBeEncodedIsSetAside(t *testing.T) {
	t.Parallel()
	type reading struct{ Value float64 }
	b := anyBroker(t, 1)
	job := weir.NewJob("test", config(nil))
	readings := weir.From(job, "in", weirtest.Records([]reading{{1}, {math.Inf(1)}, {2}}))
	letters := weirtest.NewOutput[weir.DeadLetter[string]]("letters")
	letters.Collect(weir.To(readings, "out", kafka.JSONSink[reading](b.cluster, b.name("out"))).DeadLetters())
	must(t, run(t, job))
	want := []weir.DeadLetter[string]{{Record: `{"Value":"+Inf"}`, Error: `a message for topic "` + b.name("out") + `": field "Value": unsupported value: +Inf`}}
	if diff := cmp.Diff(want, letters.Committed()); diff != "" || len(b.records("out")) != 2 {
		t.Errorf("the topic has %d records; dead letters (-want +got):\n%s", len(b.records("out")), diff)
	}
}

func TestMessagesPassUnchanged(t *testing.T) {
	t.Parallel()
	at := time.UnixMilli(1_600_000_000_123)
	want := []kafka.Message{
		{Key: []byte("k"), Value: []byte("v"), Time: at, Headers: []kafka.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}}},
		{Key: []byte("tombstone"), Time: at.Add(time.Second)},
		{Key: []byte{}, Value: []byte{}, Time: at},
		{Value: []byte{0xff}, Time: at},
	}
	for name, mode := range sinkModes {
		t.Run(name, func(t *testing.T) {
			b := anyBroker(t, 1)
			job := weir.NewJob("test", config(nil))
			weir.To(weir.From(job, "in", weirtest.Records(want)), "out", mode(kafka.BytesSink(b.cluster, b.name("out"))))
			must(t, run(t, job))
			var got []kafka.Message
			for _, r := range readAll(t, kafka.Bytes(b.cluster, b.name("out")).End(kafka.Latest())) {
				got = append(got, r.Message)
				if r.Topic != b.name("out") || r.Partition != 0 || r.Offset < int64(len(got)-1) {
					t.Errorf("a record is at %s/%d@%d", r.Topic, r.Partition, r.Offset)
				}
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// Apache Kafka answers a commit before it shows. A job that is started next, to read the topic up to
// its end, would miss the output.
func TestOutputShowsWhenTheJobReturns(t *testing.T) {
	t.Parallel()
	b := anyBroker(t, 8)
	for round := range 10 {
		job := weir.NewJob("test", config(nil))
		sink := b.sink().Fields(kafka.Key(kafka.JSONSerde[int](), func(n *int) *int { return n }))
		weir.To(weir.From(job, "in", weirtest.Records(upTo(100))), "out", sink)
		must(t, run(t, job))
		stable, err := b.admin.ListCommittedOffsets(t.Context(), b.name("out"))
		must(t, errors.Join(err, stable.Error()))
		if _, written := b.ends("out"); !maps.EqualFunc(stable[b.name("out")], written, func(o kadm.ListedOffset, end int64) bool { return o.Offset == end }) {
			t.Errorf("job %d has returned before its output shows", round)
		}
	}
}

var sinkModes = map[string]func(*kafka.Sink[kafka.Message]) *kafka.Sink[kafka.Message]{
	"ExactlyOnce": func(s *kafka.Sink[kafka.Message]) *kafka.Sink[kafka.Message] { return s },
	"AtLeastOnce": (*kafka.Sink[kafka.Message]).AtLeastOnce,
}

func TestKcatSeesEachRecordOnceDespiteFailures(t *testing.T) {
	t.Parallel()
	kcat, b, cfg := testserver.Program(t, "kcat"), anyBroker(t, 3), config(nil)
	for p := range 3 {
		b.put("in", int32(p), upTo(300)[100*p:][:100]...)
	}
	cfg.Restart = restart.FixedDelay{Attempts: 3}
	var seen, ends atomic.Int64
	// Every other transaction is left open, so the log has aborted records.
	cluster := b.tap(func(r *request) {
		if r.key == kmsg.EndTxn && ends.Add(1)%2 == 0 {
			r.refusal = kerr.UnknownServerError
		}
	})
	job := weir.NewJob("test", cfg)
	weir.To(weir.TryMap(weir.From(job, "in", b.source().End(kafka.Latest())).RateLimit(2000), func(n int) (int, error) {
		if count := seen.Add(1); count == 100 || count == 200 {
			return n, errors.New("injected")
		}
		return n, nil
	}), "out", b.sinkVia(cluster))
	must(t, run(t, job))

	read := func(isolation string) (numbers []int) {
		out, err := exec.CommandContext(t.Context(), kcat, "-b", b.addresses[0], "-C", "-t", b.name("out"), "-e", "-q",
			"-X", "fetch.wait.max.ms=10", "-X", "isolation.level="+isolation).Output()
		must(t, err)
		for line := range strings.FieldsSeq(string(out)) {
			n, err := strconv.Atoi(line)
			must(t, err)
			numbers = append(numbers, n)
		}
		return numbers
	}
	wantNumbers(t, read("read_committed"), upTo(300)...)
	if len(read("read_uncommitted")) <= 300 {
		t.Error("no record was aborted")
	}
}

func TestJobRidesOutTheClusterGoingAway(t *testing.T) {
	t.Parallel()
	var away atomic.Bool
	b, cfg := anyBroker(t, 2), config(nil)
	var refused atomic.Int64
	b.cluster = b.tap(func(r *request) {
		r.hangUp = away.Load()
		if r.hangUp {
			refused.Add(1)
		}
	})
	job := weir.NewJob("test", cfg)
	in := weir.From(job, "in", b.source().Discover(10*time.Millisecond))
	weir.To(weir.Map(in, func(n int) int {
		away.Store(n == 1) // just before its commit
		return n
	}), "out", b.sink())
	h := start(t, job)
	b.put("in", 0, 0)
	eventually(t, "the first record", func() bool { return len(b.output()) == 1 })
	b.put("in", 1, 1)
	eventually(t, "the outage", func() bool { return refused.Load() > 30 })
	away.Store(false)
	if b.Cluster != nil {
		b.ShufflePartitionLeaders()
	}
	b.put("in", 0, 2)
	eventually(t, "all records", func() bool { return h.Status().Err != nil || len(b.output()) >= 3 })
	must(t, h.Stop())
	wantNumbers(t, b.output(), 0, 1, 2)
}

// guardedCluster starts a broker that wants TLS, a password, and just the documented permissions.
// Apache Kafka goes without TLS.
func guardedCluster(t *testing.T, password string) (cluster kafka.Cluster, topic string) {
	if onApache() {
		return guardedApache(t)
	}
	web := httptest.NewTLSServer(nil) // for its certificate
	web.Close()
	roots := x509.NewCertPool()
	roots.AddCert(web.Certificate())
	allow := func(resource kmsg.ACLResourceType, prefix string, op kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{Resource: resource, Name: prefix, Pattern: kmsg.ACLResourcePatternTypePrefixed, Operation: op, Allow: true}
	}
	fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "out"),
		kfake.TLS(&tls.Config{Certificates: web.TLS.Certificates}), kfake.EnableSASL(), kfake.EnableACLs(),
		kfake.User("PLAIN", "weir", password,
			allow(kmsg.ACLResourceTypeTopic, "out", kmsg.ACLOperationRead), allow(kmsg.ACLResourceTypeTopic, "out", kmsg.ACLOperationWrite),
			allow(kmsg.ACLResourceTypeGroup, "weir/test/", kmsg.ACLOperationRead), allow(kmsg.ACLResourceTypeTransactionalId, "weir/test/", kmsg.ACLOperationWrite)))
	must(t, err)
	t.Cleanup(fake.Close)
	return kafka.Brokers(fake.ListenAddrs()...).With(hasty...).With(kgo.DialTLSConfig(&tls.Config{RootCAs: roots})), "out"
}

func TestCredentialsAreUsedAndNeverShown(t *testing.T) {
	t.Parallel()
	guarded, topic := guardedCluster(t, saslPassword)
	dir := t.TempDir()
	var shown bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&shown, &slog.HandlerOptions{Level: slog.LevelDebug}))
	attempt := func(name, password string, build func(*weir.Job, kafka.Cluster)) error {
		cluster, cfg := guarded.With(kgo.SASL(plain.Auth{User: "weir", Pass: password}.AsMechanism()), kgo.RetryTimeout(time.Second)), config(nil)
		cfg.CheckpointDir, cfg.Logger = filepath.Join(dir, name), logger
		job := weir.NewJob("test", cfg)
		build(job, cluster)
		plan, err := job.Plan()
		must(t, err)
		h, err := job.Start(t.Context())
		if err == nil {
			err = h.Wait()
			fmt.Fprintf(&shown, "%+v", h.Status())
		}
		fmt.Fprintf(&shown, "%+v %+v %+v %#v", plan, err, cluster, cluster)
		return err
	}
	out := weirtest.NewOutput[int]("out")
	for _, step := range []struct {
		name  string
		build func(*weir.Job, kafka.Cluster)
	}{
		{"write", func(job *weir.Job, c kafka.Cluster) {
			weir.To(weir.From(job, "in", weirtest.Records([]int{0, 1})), "out", kafka.JSONSink[int](c, topic))
		}},
		{"read", func(job *weir.Job, c kafka.Cluster) {
			out.Collect(weir.From(job, "in", kafka.JSON[int](c, topic).End(kafka.Latest())))
		}},
	} {
		if attempt(step.name, saslPassword+"-wrong", step.build) == nil {
			t.Errorf("a job can %s with a wrong password", step.name)
		}
		must(t, attempt(step.name, saslPassword, step.build))
	}
	wantNumbers(t, out.Committed(), 0, 1)

	must(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		shown.Write(data)
		return err
	}))
	if !strings.Contains(shown.String(), "weir/test/out/") {
		t.Error("the search does not see into checkpoints")
	}
	if strings.Contains(shown.String(), saslPassword) {
		t.Error("the password is shown")
	}
}
