package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/weir/weir"
	"github.com/weir/weir/restart"
)

// A transaction is one try at changing a ledger. It has a producer epoch to itself, so
// no late request of another try can touch it, and it commits only if nobody has taken
// a later epoch, which means that the marker is still as it was read.
type transaction struct {
	ledger
	ctx        context.Context
	client     *kgo.Client
	producerID int64
	epoch      int16
	batchBytes *atomic.Int32 // the client's limit, which it reads at its first message
	// complete, if set, waits for the checkpoint that has the transaction's output.
	complete func() error
}

// transact settles whatever is open in the ledger, reads the marker and calls change.
// After a failure, also one that leaves the outcome unknown, it does all that again.
func (l ledger) transact(ctx context.Context, change func(t *transaction, m marker, found bool) error) error {
	plain, err := l.cluster.client()
	if err != nil {
		return err
	}
	versions := explicitTransactions(setting[*kversion.Versions](plain, kgo.MaxVersions))
	patience := setting[time.Duration](plain, kgo.TransactionTimeout)
	configured := setting[func(string) int32](plain, kgo.ProducerBatchMaxBytesFn)(l.topic)
	plain.Close()

	// All of the output is at hand and in memory, so there is nothing to linger for or to hold back.
	bulk := l.cluster
	bulk.options = slices.Concat([]kgo.Opt{kgo.ProducerLinger(0), kgo.MaxBufferedRecords(1 << 18)}, bulk.options)
	var batchBytes atomic.Int32
	return bulk.call(ctx, func(client *kgo.Client) (err error) {
		// By then the broker has aborted the transaction, while the client would try for ever.
		ctx, cancel := context.WithTimeout(ctx, patience+setting[time.Duration](client, kgo.RetryTimeout))
		defer cancel()
		batchBytes.Store(0)
		t := &transaction{ledger: l, ctx: ctx, client: client, batchBytes: &batchBytes}
		t.producerID, t.epoch, err = client.ProducerID(ctx)
		if err != nil {
			return fmt.Errorf("transactional id %q: %w", l.id, err)
		}
		m, found, err := t.readMarker()
		if err != nil {
			return err
		}
		return change(t, m, found)
	}, kgo.TransactionalID(l.id), kgo.MaxVersions(versions), kgo.ProducerBatchMaxBytesFn(func(string) int32 { return cmp.Or(batchBytes.Load(), configured) }))
}

// explicitTransactions keeps to the protocol from before KIP-890, which every broker
// speaks, so that the client's requests and those made here agree.
func explicitTransactions(allowed *kversion.Versions) *kversion.Versions {
	versions := kversion.Stable()
	if allowed != nil {
		versions = new(kversion.Versions)
		allowed.EachMaxKeyVersion(versions.SetMaxKeyVersion)
	}
	for key, highest := range map[kmsg.Key]int16{kmsg.Produce: 11, kmsg.EndTxn: 4, kmsg.TxnOffsetCommit: 4} {
		if v, ok := versions.LookupMaxKeyVersion(key.Int16()); ok {
			versions.SetMaxKeyVersion(key.Int16(), min(v, highest))
		}
	}
	return versions
}

func (t *transaction) readMarker() (m marker, found bool, err error) {
	stored, err := groupOffsets(t.ctx, kadm.NewClient(t.client), t.id)
	o, found := stored.Lookup(t.topic, 0)
	if err != nil || !found || o.At < 0 {
		return m, false, err
	}
	if err := json.Unmarshal([]byte(o.Metadata), &m); err != nil {
		return m, false, restart.Permanent(fmt.Errorf("%w: something else has overwritten the marker in group %q; delete the group", ErrUnknownOutcome, t.id))
	}
	return m, true, nil
}

// commit writes the marker and the messages of txns, all or nothing.
func (t *transaction) commit(m marker, txns []weir.Txn[Txn]) error {
	err := t.writeMarker(m)
	if err == nil && len(txns) > 0 {
		err = t.produce(txns)
	}
	if err == nil && t.complete != nil {
		err = t.complete()
		if t.ctx.Err() == nil {
			err = restart.Permanent(err) // another try would hear the same
		}
	}
	if err != nil {
		// This only spares readers the wait for the next try, or for the timeout.
		ctx, cancel := context.WithTimeout(t.ctx, time.Second)
		defer cancel()
		_ = t.end(ctx, false)
		return err
	}
	return t.end(t.ctx, true)
}

func (t *transaction) writeMarker(m marker) error {
	metadata, err := json.Marshal(m)
	if err != nil {
		return err
	}
	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID = t.id
	add.ProducerID = t.producerID
	add.ProducerEpoch = t.epoch
	add.Group = t.id
	added, err := add.RequestWith(t.ctx, t.client)
	if err == nil {
		err = kerr.ErrorForCode(added.ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("add group %q to the transaction: %w", t.id, err)
	}

	part := kmsg.NewTxnOffsetCommitRequestTopicPartition()
	part.Metadata = new(string(metadata))
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID = t.id
	req.ProducerID = t.producerID
	req.ProducerEpoch = t.epoch
	req.Group = t.id
	req.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: t.topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{part}}}
	resp, err := req.RequestWith(t.ctx, t.client)
	if err == nil {
		err = errors.New("the answer is empty")
		if len(resp.Topics) == 1 && len(resp.Topics[0].Partitions) == 1 {
			err = kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
		}
	}
	if err != nil {
		return fmt.Errorf("write the marker for topic %q to group %q: %w", t.topic, t.id, err)
	}
	return nil
}

func (t *transaction) produce(txns []weir.Txn[Txn]) error {
	// The topic's limit may be lower than when the messages were written.
	limits, err := limitsOf(t.ctx, t.client, t.topic)
	if err != nil {
		return err
	}
	t.batchBytes.Store(limits.batchBytes)
	if err := t.client.BeginTransaction(); err != nil {
		return err
	}
	p := newProducer(t.client, t.topic)
	var now time.Time
	sent := 0
	send := func(m *Message) error {
		// The client would read the clock for each message, which takes a fifth of its time.
		sent++
		if sent%64 == 1 {
			now = time.Now()
		}
		if m.Time.IsZero() {
			m.Time = now
		}
		return p.send(t.ctx, m)
	}
	for _, txn := range txns {
		if err := eachMessage(txn.Value.Messages, send); err != nil {
			return refusal(err)
		}
	}
	if err := p.flush(t.ctx); err != nil {
		return refusal(err)
	}
	// The client recovers from some errors by taking a new epoch, which aborts what it has sent.
	id, epoch, err := t.client.ProducerID(t.ctx)
	if err == nil && (id != t.producerID || epoch != t.epoch) {
		err = kerr.InvalidProducerEpoch
	}
	return err
}

// refusal names the way out of an error that every restore would meet again.
func refusal(err error) error {
	if restart.IsPermanent(err) {
		return fmt.Errorf("%w; the output stays in the checkpoint: change the settings of the topic or the client to accept it, and start again", err)
	}
	return err
}

func (t *transaction) end(ctx context.Context, commit bool) error {
	req := kmsg.NewPtrEndTxnRequest()
	req.TransactionalID = t.id
	req.ProducerID = t.producerID
	req.ProducerEpoch = t.epoch
	req.Commit = commit
	resp, err := req.RequestWith(ctx, t.client)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("end transaction %q: %w", t.id, err)
	}
	return nil
}
