//go:build unix

package endtoend

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/weir/weir/internal/testing/testserver"
)

const (
	partitions   = 3
	saslUser     = "relay"
	saslPassword = "weir-sasl-5Tn8"
)

// A broker is a fake Kafka behind a gate. It keeps its data on disk, so it can go away.
type broker struct {
	*gate
	t       *testing.T
	dir     string
	sasl    bool
	cluster *kfake.Cluster
}

func newBroker(t *testing.T, sasl bool) *broker {
	b := &broker{gate: newGate(t, ""), t: t, dir: t.TempDir(), sasl: sasl}
	b.start(kfake.SeedTopics(partitions, "orders", "totals"))
	t.Cleanup(b.stop)
	return b
}

// A gatedListener has the broker tell clients of its gate, and not of itself.
type gatedListener struct {
	net.Listener
	gate *gate
}

func (l gatedListener) Addr() net.Addr { return l.gate.listener.Addr() }

func (b *broker) start(options ...kfake.Opt) {
	options = append(options, kfake.NumBrokers(1), kfake.DataDir(b.dir), kfake.ListenFn(func(string, string) (net.Listener, error) {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err == nil {
			b.target.Store(new(l.Addr().String()))
		}
		return gatedListener{l, b.gate}, err
	}))
	if b.sasl {
		options = append(options, kfake.EnableSASL(), kfake.Superuser("PLAIN", saslUser, saslPassword))
	}
	var err error
	b.cluster, err = kfake.NewCluster(options...)
	must(b.t, err)
	if b.sasl {
		b.offerFirstHandshake()
	}
}

// offerFirstHandshake lists version 0 of the SASL handshake, as Kafka does and kfake does
// not. Without it librdkafka takes SASL for unsupported, although it then uses version 1.
func (b *broker) offerFirstHandshake() {
	client := b.client()
	defer client.Close()
	offered, err := kmsg.NewPtrApiVersionsRequest().RequestWith(b.t.Context(), client)
	must(b.t, err)
	for i, api := range offered.ApiKeys {
		if api.ApiKey == kmsg.SASLHandshake.Int16() {
			offered.ApiKeys[i].MinVersion = 0
		}
	}
	b.cluster.ControlKey(kmsg.ApiVersions.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		b.cluster.KeepControl()
		resp := *offered
		resp.Version = req.GetVersion()
		return &resp, nil, true
	})
}

func (b *broker) stop() {
	b.target.Store(new("")) // another test may get its port
	b.cluster.Close()
}

func (b *broker) client() *kgo.Client {
	options := []kgo.Opt{kgo.SeedBrokers(b.address()), kgo.DisableClientMetrics(), kgo.ProducerLinger(0), kgo.RecordPartitioner(kgo.ManualPartitioner())}
	if b.sasl {
		options = append(options, kgo.SASL(plain.Auth{User: saslUser, Pass: saslPassword}.AsMechanism()))
	}
	client, err := kgo.NewClient(options...)
	must(b.t, err)
	return client
}

func (b *broker) produce(records []*kgo.Record) {
	b.t.Helper()
	client := b.client()
	defer client.Close()
	ctx, cancel := context.WithTimeout(b.t.Context(), testserver.Patience)
	defer cancel()
	must(b.t, client.ProduceSync(ctx, records...).FirstErr())
}

// committed returns the key and value of each message in a topic, as librdkafka reads them.
func (b *broker) committed(topic string) []string {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), testserver.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, testserver.Program(b.t, "kcat"), "-b", b.address(), "-C", "-t", topic, "-o", "0", "-e", "-q", "-f", `%k %s\n`,
		"-X", "isolation.level=read_committed", "-X", "fetch.wait.max.ms=1", "-X", "security.protocol=sasl_plaintext",
		"-X", "sasl.mechanism=PLAIN", "-X", "sasl.username="+saslUser, "-X", "sasl.password="+saslPassword)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = []string{"HOME=" + b.dir}, &stderr
	out, err := cmd.Output()
	if err != nil {
		b.t.Fatalf("kcat: %v\n%s", err, &stderr)
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
}

// kafkaRequest matches a job's requests of one kind. A header has the size, the kind, its
// version, a serial number and the client's name.
func kafkaRequest(key kmsg.Key) func([]byte) bool {
	return func(b []byte) bool {
		return len(b) > 12 && kmsg.Key(binary.BigEndian.Uint16(b[4:])) == key && bytes.HasPrefix(b[12:], []byte("\x00\x04weir"))
	}
}
