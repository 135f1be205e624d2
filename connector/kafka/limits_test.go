package kafka_test

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/weir/weir/connector/kafka"
)

func TestTimeThatTheTopicRefusesFailsInWrite(t *testing.T) {
	t.Parallel()
	const (
		after, before = "message.timestamp.after.max.ms", "message.timestamp.before.max.ms"
		both, none    = "message.timestamp.difference.max.ms", "9223372036854775807"
	)
	for name, c := range map[string]struct {
		versions     *kversion.Versions
		settings     map[string]string
		future, past bool
	}{
		"Kafka 4":           {settings: map[string]string{after: "3600000", before: none}, past: true},
		"Kafka 4, unstated": {past: true},
		"no limits":         {settings: map[string]string{after: none, before: none}, future: true, past: true},
		"limited past":      {settings: map[string]string{after: none, before: "3600000"}, future: true},
		"broker's time":     {settings: map[string]string{after: "0", before: "0", "message.timestamp.type": "LogAppendTime"}, future: true, past: true},
		"Kafka 3, unstated": {versions: kversion.V3_8_0(), future: true, past: true},
		"Kafka 3":           {versions: kversion.V3_8_0(), settings: map[string]string{after: none, before: none, both: "3600000"}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBroker(t, 1, kfake.MaxVersions(c.versions))
			b.ControlKey(kmsg.DescribeConfigs.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
				resource := kmsg.DescribeConfigsResponseResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "out"}
				for key, value := range c.settings {
					resource.Configs = append(resource.Configs, kmsg.DescribeConfigsResponseResourceConfig{Name: key, Value: &value})
				}
				resp := req.ResponseKind().(*kmsg.DescribeConfigsResponse)
				resp.Resources = append(resp.Resources, resource)
				return resp, nil, true
			})
			w := open(t, kafka.BytesSink(b.cluster, "out"))
			for ahead, accepted := range map[time.Duration]bool{2 * time.Hour: c.future, -2 * time.Hour: c.past, time.Minute: true} {
				err := w.Write(kafka.Message{Time: time.Now().Add(ahead)})
				if accepted != (err == nil) || err != nil && !strings.Contains(err.Error(), "message.timestamp.") {
					t.Errorf("a message %v ahead gives the error %v", ahead, err)
				}
			}
		})
	}
}

func TestWriteRefusesJustTheTimesThatApacheKafkaDoes(t *testing.T) {
	t.Parallel()
	if !onApache() {
		t.Skip("kfake takes any time")
	}
	b := apacheBroker(t, 1)
	b.createTopic("narrow", map[string]string{"message.timestamp.after.max.ms": "600000", "message.timestamp.before.max.ms": "600000"})
	b.createTopic("stamped", map[string]string{"message.timestamp.type": "LogAppendTime"})
	for _, topic := range []string{b.name("out"), b.name("narrow"), b.name("stamped")} {
		w := open(t, kafka.BytesSink(b.cluster, topic))
		for _, ahead := range []time.Duration{-2 * time.Hour, -time.Minute, time.Minute, 30 * time.Minute, 2 * time.Hour} {
			at := time.Now().Add(ahead)
			bySink := w.Write(kafka.Message{Time: at})
			byBroker := b.newClient().ProduceSync(t.Context(), &kgo.Record{Topic: topic, Timestamp: at}).FirstErr()
			if (bySink == nil) != (byBroker == nil) {
				t.Errorf("to a message for %s that is %v ahead, the sink says %v, and the broker %v", topic, ahead, bySink, byBroker)
			}
		}
	}
}
