package kafka_test

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Apache Kafka's controller answers a change before the broker has heard of it, so each of these
// methods waits until the change shows.

// createTopic creates a topic with one partition.
func (b *broker) createTopic(topic string, settings map[string]string) {
	b.t.Helper()
	configs := map[string]*string{}
	for name, value := range settings {
		configs[name] = &value
	}
	_, err := b.admin.CreateTopic(b.t.Context(), 1, -1, configs, b.name(topic))
	must(b.t, err)
	b.awaitPartitions(topic, 1)
}

func (b *broker) growTopic(topic string, partitions int) {
	b.t.Helper()
	grown, err := b.admin.UpdatePartitions(b.t.Context(), partitions, b.name(topic))
	must(b.t, errors.Join(err, grown.Error()))
	b.awaitPartitions(topic, partitions)
}

func (b *broker) awaitPartitions(topic string, count int) {
	b.t.Helper()
	eventually(b.t, "the partitions of "+topic, func() bool {
		ends, err := b.admin.ListEndOffsets(b.t.Context(), b.name(topic))
		return err == nil && ends.Error() == nil && len(ends[b.name(topic)]) == count
	})
}

func (b *broker) deleteTopic(topic string) {
	b.t.Helper()
	_, err := b.admin.DeleteTopic(b.t.Context(), b.name(topic))
	must(b.t, err)
	eventually(b.t, "the deletion of "+topic, func() bool {
		req := kmsg.NewPtrMetadataRequest()
		req.Topics = []kmsg.MetadataRequestTopic{{Topic: new(b.name(topic))}}
		resp, err := req.RequestWith(b.t.Context(), b.client)
		must(b.t, err)
		return resp.Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code
	})
}

func (b *broker) configureTopic(topic, setting, value string) {
	b.t.Helper()
	_, err := b.admin.AlterTopicConfigs(b.t.Context(), []kadm.AlterConfig{{Name: setting, Value: &value}}, b.name(topic))
	must(b.t, err)
	eventually(b.t, "the new "+setting, func() bool {
		described, err := b.admin.DescribeTopicConfigs(b.t.Context(), b.name(topic))
		must(b.t, err)
		return slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key == setting && c.MaybeValue() == value })
	})
}

func (b *broker) deleteRecords(topic string, partition int32, before int64) {
	b.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(b.name(topic), partition, before, -1)
	deleted, err := b.admin.DeleteRecords(b.t.Context(), offsets)
	must(b.t, errors.Join(err, deleted.Error()))
}

// awaitMarkers waits for the transactions that have been ended to show so in their partitions.
// Apache Kafka answers an EndTxn first, and writes the markers then. kfake does both at once.
func (b *broker) awaitMarkers() {
	b.t.Helper()
	if b.Cluster != nil {
		return
	}
	ending := func() []string {
		listed, err := b.admin.ListTransactions(b.t.Context(), nil, []string{"PrepareCommit", "PrepareAbort", "PrepareEpochFence"})
		must(b.t, err)
		return listed.TransactionalIDs()
	}
	due := ending()
	eventually(b.t, "the markers of transactions", func() bool {
		still := ending()
		due = slices.DeleteFunc(due, func(id string) bool { return !slices.Contains(still, id) })
		return len(due) == 0
	})
}

// ends returns the last stable offset and the high watermark of each partition.
func (b *broker) ends(topic string) (stable, written map[int32]int64) {
	b.t.Helper()
	stable, written = map[int32]int64{}, map[int32]int64{}
	if b.Cluster != nil {
		// This passes by the faults that a test has set.
		for _, p := range b.PartitionInfos(topic) {
			stable[p.Partition], written[p.Partition] = p.LastStableOffset, p.HighWatermark
		}
		return stable, written
	}
	b.awaitMarkers()
	committed, err := b.admin.ListCommittedOffsets(b.t.Context(), b.name(topic))
	must(b.t, errors.Join(err, committed.Error()))
	committed.Each(func(o kadm.ListedOffset) { stable[o.Partition] = o.Offset })
	all, err := b.admin.ListEndOffsets(b.t.Context(), b.name(topic))
	must(b.t, errors.Join(err, all.Error()))
	all.Each(func(o kadm.ListedOffset) { written[o.Partition] = o.Offset })
	return stable, written
}
