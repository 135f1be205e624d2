package kafka

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir"
)

// mirrorGrace is how long the end of a job waits for its last offsets to reach the group.
const mirrorGrace = time.Second

// Checkpointed implements [weir.CheckpointListener].
func (s *Source[T]) Checkpointed(_ context.Context, splits []weir.Split[Position]) {
	next := offsets{}
	s.mu.Lock()
	s.unrecorded = nil
	for _, split := range splits {
		if p := split.Position; split.ID != begun.ID && !s.deleted[p.topic()] && (!split.Done || p.End != noEnd) {
			next[p.partition()] = p.Offset
			if split.Done {
				next[p.partition()] = max(p.Offset, p.End)
			}
		}
	}
	// The last reader waits for the mirror. Without one that is done here, but only once:
	// the job's other sources may go on for long.
	ended := len(s.feeds) == 0
	if s.group != "" && len(next) > 0 && (!ended || !maps.Equal(next, s.mirrored)) {
		s.mirrored = next
		s.mirror.send(s.cluster, s.group, next)
	}
	s.mu.Unlock()
	if ended {
		s.mirror.finish()
	}
}

// A mirror commits offsets to a group in the background. Newer ones overtake those that wait.
type mirror struct {
	keeper keeper

	mu     sync.Mutex
	next   offsets
	done   chan struct{} // nil unless it is at work
	cancel context.CancelFunc
}

func (m *mirror) send(cluster Cluster, group string, next offsets) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.next = next
	if m.done != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	m.done = make(chan struct{})
	m.cancel = cancel
	go func() {
		defer cancel()
		for sent := offsets(nil); ; {
			err := cluster.call(ctx, &m.keeper, func(client *kgo.Client) error {
				m.mu.Lock()
				sent = m.next
				m.mu.Unlock()
				return commitOffsets(ctx, kadm.NewClient(client), group, sent)
			})
			if err != nil {
				slog.Warn("cannot copy offsets to the Kafka group", "group", group, "error", err)
			}
			if m.retire(sent, err != nil) {
				return
			}
		}
	}()
}

// retire ends the work, unless other offsets have come than those sent.
func (m *mirror) retire(sent offsets, failed bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !failed && !maps.Equal(sent, m.next) {
		return false
	}
	close(m.done)
	m.done = nil
	return true
}

// finish lets the work go on for a moment, and returns when it has ended.
func (m *mirror) finish() {
	m.mu.Lock()
	done, cancel := m.done, m.cancel
	m.mu.Unlock()
	if done != nil {
		defer time.AfterFunc(mirrorGrace, cancel).Stop()
		<-done
	}
}

func commitOffsets(ctx context.Context, admin *kadm.Client, group string, next offsets) error {
	var commit kadm.Offsets
	for ref, offset := range next {
		commit.AddOffset(ref.topic, ref.partition, offset, noEpoch)
	}
	results, err := admin.CommitOffsets(ctx, group, commit)
	return errors.Join(err, results.Error())
}
