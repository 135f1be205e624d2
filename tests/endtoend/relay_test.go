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
	var address string
	cli.Main(cli.App{
		Name:  "relay",
		Flags: func(f *pflag.FlagSet) { f.StringVar(&address, "brokers", "", "Kafka's address") },
		Build: func(job *weir.Job) error {
			cluster := kafka.Brokers(address).With(kgo.SASL(plain.Auth{User: saslUser, Pass: os.Getenv(relayPasswordVariable)}.AsMechanism()))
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
	program, err := os.Executable()
	must(t, err)
	b := newBroker(t, true)
	return pipeline{
		program: program, env: []string{relayPasswordVariable + "=" + saslPassword, "GORACE=atexit_sleep_ms=0 halt_on_error=1"},
		broker: b, sink: b.gate, begins: kafkaRequest(kmsg.InitProducerID), commits: kafkaRequest(kmsg.EndTxn),
		model:  relayModel,
		output: func() []string { return groupByShop(b.committed("totals")) },
	}
}
