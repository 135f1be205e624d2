package kafka_test

import (
	"context"
	"errors"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/internal/testing/testutil"
)

func TestBlankBrokerIsRefused(t *testing.T) {
	t.Parallel()
	for _, addresses := range [][]string{{""}, {" "}, {"kafka.invalid:9092", ""}} {
		ctx, cancel := context.WithCancel(t.Context())
		cluster := kafka.Brokers(addresses...).With(kgo.Dialer(func(_ context.Context, _, address string) (net.Conn, error) {
			t.Errorf("with the brokers %q, the client wants a connection to %q", addresses, address)
			cancel()
			return nil, errors.New("the test makes no connection")
		}))
		_, err := kafka.Bytes(cluster, "in").Splits(ctx, nil)
		testutil.ErrorContains(t, err, "address is empty")
		testutil.ErrorContains(t, kafka.BytesSink(cluster, "out").Recover(ctx, weir.Start{Job: "job", Sink: "out"}, nil), "address is empty")
		cancel()
	}
}
