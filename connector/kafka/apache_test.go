package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/internal/testing/testserver"
)

// apacheVariable moves the suite from kfake to Apache Kafka.
const apacheVariable = "WEIR_APACHE_KAFKA"

const saslPassword = "correct-horse-battery"

// onApache looks each time, since Go's test cache misses what is read before the tests begin.
func onApache() bool { return os.Getenv(apacheVariable) != "" }

// apache is the one real broker that all tests share. The first that needs it starts it.
var apache *testserver.Kafka

var launchApache = sync.OnceValue(func() (err error) {
	options := testserver.QuickKafka(1)
	options.Passwords = map[string]string{"weir": saslPassword}
	options.Settings["log.cleaner.backoff.ms"] = "100"
	// Tests write records with timestamps of years ago.
	options.Settings["log.retention.ms"] = "-1"
	apache, err = testserver.LaunchKafka(context.Background(), options)
	return err
})

// closingApache ends the broker after the tests, and before the search for leaks.
type closingApache struct{ *testing.M }

func (m closingApache) Run() int {
	code := m.M.Run()
	if apache == nil {
		return code
	}
	if code != 0 {
		fmt.Print("Apache Kafka's log:\n", apache.Log(0))
	}
	if err := apache.Close(); err != nil {
		fmt.Println(err)
		return 1
	}
	return code
}

// anyBroker returns kfake, or Apache Kafka if the suite runs on that.
func anyBroker(t testing.TB, partitions int32) *broker {
	if onApache() {
		return apacheBroker(t, partitions)
	}
	return newBroker(t, partitions)
}

var (
	// prefixes has one for each test that has a share of Apache Kafka.
	prefixes sync.Map
	shares   atomic.Int64
)

// apacheBroker returns the test's share of the real broker.
func apacheBroker(t testing.TB, partitions int32) *broker {
	t.Helper()
	testserver.RequireKafka(t)
	must(t, launchApache())
	b := connect(t, apache.Addresses())
	b.prefix = fmt.Sprintf("t%d-", shares.Add(1))
	prefixes.Store(t, b.prefix)
	must(t, apache.CreateTopics(t.Context(), partitions, b.name("in"), b.name("out")))
	return b
}

func prefixOf(t testing.TB) string {
	if prefix, ok := prefixes.Load(t); ok {
		return prefix.(string)
	}
	return ""
}

// name keeps a test's topics, groups and transactional ids apart from those of others on Apache
// Kafka. On kfake it changes nothing.
func (b *broker) name(plain string) string { return b.prefix + plain }

// guardedApache gives the user "weir" just the documented permissions for a topic and the job "test".
func guardedApache(t *testing.T) (cluster kafka.Cluster, topic string) {
	b := apacheBroker(t, 1)
	topic = b.name("out")
	for _, acl := range []*kadm.ACLBuilder{
		kadm.NewACLs().Topics(topic).Operations(kadm.OpRead, kadm.OpWrite),
		kadm.NewACLs().Groups("weir/test/").Operations(kadm.OpRead),
		kadm.NewACLs().TransactionalIDs("weir/test/").Operations(kadm.OpWrite),
	} {
		created, err := b.admin.CreateACLs(t.Context(), acl.Allow("User:weir").ResourcePatternType(kadm.ACLPatternPrefixed))
		for _, c := range created {
			err = errors.Join(err, c.Err)
		}
		must(t, err)
	}
	// The broker hears of changes in order, so once it has this topic it has the permissions.
	b.createTopic("later", nil)
	return kafka.Brokers(apache.SASLAddresses()...).With(hasty...), topic
}
