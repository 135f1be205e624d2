// Package shuffle carries the records of the edges between tasks: pipelined ones in
// channels, and blocking ones in partitions on disk.
package shuffle

import (
	"context"
	"fmt"

	"github.com/weir/weir/internal/task/exchange"
	"github.com/weir/weir/internal/task/message"
)

// A Service joins tasks, whichever workers they are in. Its methods may be called
// concurrently.
type Service interface {
	// Channel returns a pipelined channel. Both ends ask for it once, while they are
	// deployed, and attach themselves before they run.
	Channel(ChannelID) *exchange.Channel
	// Create starts a blocking partition, with a part for each of its consumers.
	Create(id message.PartitionID, parts int) (Writer, error)
	// Open reads one part of a finished partition. Its errors, and the reader's, are
	// of type [*Lost].
	Open(ctx context.Context, p message.Partition, part int) (Reader, error)
	// Release deletes a finished partition, if there is one.
	Release(message.PartitionID)
}

// A ChannelID names the channel from one subtask to another.
type ChannelID struct {
	message.PartitionID
	Consumer int
}

// A Writer writes a partition.
type Writer interface {
	// Write adds a block to a part, and does not keep it.
	Write(part int, block []byte) error
	// Finish lets the partition be opened.
	Finish() error
	// Close deletes the partition unless it is finished.
	Close()
}

// A Reader reads one part of a partition.
type Reader interface {
	// Next returns a verified block, which is valid until the next call, or nil after
	// the last.
	Next() ([]byte, error)
	Close()
}

// Lost is the error of a partition that can be had only by running its producer again.
type Lost struct {
	Partition message.PartitionID
	Cause     error
}

func (l *Lost) Error() string { return fmt.Sprintf("a blocking partition is lost: %v", l.Cause) }
func (l *Lost) Unwrap() error { return l.Cause }
