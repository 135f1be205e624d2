//go:build unix

package endtoend

import (
	"fmt"
	"os"
	"testing"

	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/weir/weir"
	"github.com/weir/weir/cli"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/internal/testing/testserver"
)

// relayPasswordVariable also makes the test binary run the relay.
const relayPasswordVariable = "RELAY_SASL_PASSWORD"

// relayMain runs a job that writes each order to a topic, with its shop's total so far.
func relayMain() {
	var brokers []string
	cli.Main(cli.App{
		Name:  "relay",
		Flags: func(f *pflag.FlagSet) { f.StringSliceVar(&brokers, "brokers", nil, "Kafka's addresses") },
		Build: func(job *weir.Job) error {
			cluster := kafka.Brokers(brokers...).With(kgo.SASL(plain.Auth{User: saslUser, Pass: os.Getenv(relayPasswordVariable)}.AsMechanism()))
			orders := weir.From(job, "orders", kafka.JSON[order](cluster, "orders").Group("relay"))
			totals := weir.ProcessFunc(weir.KeyBy(orders, func(o order) string { return o.Shop }), "sums",
				func(c *weir.Context[string, kafka.Message], total weir.Value[int64], o order) error {
					total.Set(total.Get() + o.Cents)
					c.Emit(kafka.Message{Key: []byte(o.Shop), Value: fmt.Append(nil, o.ID, total.Get())})
					return nil
				})
			weir.To(totals, "totals", kafka.BytesSink(cluster, "totals"))
			return nil
		},
	})
}

func relay(t *testing.T) pipeline {
	testserver.Program(t, "kcat")
	b := newBroker(t, true)
	p := relayOn(t, b, b.gate, func() []string { return b.committed("totals") })
	p.broker = b
	return p
}

// relayOn sets up the relay, whose requests to Kafka pass a gate. totals returns the key and
// value of each message of its output.
func relayOn(t *testing.T, topics topics, g *gate, totals func() []string) pipeline {
	program, err := os.Executable()
	must(t, err)
	return pipeline{
		program: program, env: []string{relayPasswordVariable + "=" + saslPassword, "GORACE=atexit_sleep_ms=0 halt_on_error=1"},
		topics: topics, sink: g, begins: kafkaRequest(kmsg.AddPartitionsToTxn), commits: kafkaRequest(kmsg.EndTxn),
		model:  relayModel,
		output: func() []string { return groupByShop(totals()) },
	}
}
