package worker

import (
	"math/rand/v2"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/task/exchange"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/operator"
	"github.com/weir/weir/internal/task/shuffle"
)

// attach connects the task to its input channels, and to the channels of its pipelined outputs.
func (t *task) attach() {
	job := t.Graph
	t.fetcher.first = map[int]int{}
	for _, i := range t.vertex.Inputs {
		set := job.DataSets[i]
		span := job.Producers(i, t.Subtask)
		t.fetcher.first[i] = len(t.inputEdges) - span.Start
		for producer := span.Start; producer < span.End; producer++ {
			sender := message.TaskID{Vertex: set.Producer, Subtask: producer}
			// A blocking partition takes up a channel number too, but its channel stays empty.
			c := new(exchange.Channel)
			if set.Shuffle == graph.Pipelined {
				c = t.channel(i, producer, t.Subtask)
				c.Carry = t.Faults.Channel(sender, t.id)
			}
			t.inbox.Attach(c)
			t.inputEdges = append(t.inputEdges, set.Edge)
			t.senders = append(t.senders, sender)
		}
	}
	for _, i := range t.vertex.Outputs {
		set, span := job.DataSets[i], job.Consumers(i, t.Subtask)
		for consumer := span.Start; consumer < span.End && set.Shuffle == graph.Pipelined; consumer++ {
			c := t.channel(i, t.Subtask, consumer)
			c.Producer = t.Interrupts
			t.channels[set.Edge] = append(t.channels[set.Edge], c)
		}
	}
}

func (t *task) channel(dataSet, producer, consumer int) *exchange.Channel {
	partition := message.PartitionID{DataSet: dataSet, Producer: producer, Attempt: t.Attempt}
	return t.Shuffle.Channel(shuffle.ChannelID{PartitionID: partition, Consumer: consumer})
}

// route returns where an operator's records for a data set go.
func (t *task) route(env *operator.Env, dataSet int) operator.Route {
	set := t.Graph.DataSets[dataSet]
	channels := t.channels[set.Edge]
	if set.Shuffle == graph.Blocking {
		channels = t.createPartition(env, dataSet)
	}
	return operator.Route{
		Partitioner: t.Graph.Stream.Edges[set.Edge].Partitioner,
		Channels:    channels,
		Limits:      exchange.Limits{Batch: t.BatchSize, Wait: t.Faults.QueueWait().Milliseconds(), Now: t.Now},
		Groups:      t.Graph.Vertices[set.Consumer].MaxParallelism,
		Random:      rand.New(rand.NewPCG(t.Seed, uint64(set.Edge)<<32|uint64(t.id.Subtask))),
	}
}
