package transport

import (
	"errors"

	"google.golang.org/grpc/mem"
)

const (
	// frameBytes is the size of the frames that a long message is split into. That way memory is
	// allocated only for bytes that have arrived, and a long message does not look like silence.
	frameBytes = 1 << 20
	// windowBytes is gRPC's flow control window: the bytes that may be in flight on one connection.
	windowBytes = 4 << 20
)

// A frame is one gRPC message. It holds a piece of a message, followed by a byte with its kind.
type frame struct {
	kind frameKind
	data []byte
}

type frameKind byte

const (
	heartbeat frameKind = iota
	partial
	final
)

// frames is gRPC's codec for frames. All peers run the same binary, so no schema is needed.
type frames struct{}

func (frames) Name() string { return "weir" }

func (frames) Marshal(v any) (mem.BufferSlice, error) {
	f := v.(*frame)
	return mem.BufferSlice{mem.SliceBuffer(f.data), mem.SliceBuffer{byte(f.kind)}}, nil
}

// Unmarshal appends to the frame's data.
func (frames) Unmarshal(pieces mem.BufferSlice, v any) error {
	f := v.(*frame)
	if pieces.Len() == 0 {
		return errors.New("a frame is empty")
	}
	start := len(f.data)
	f.data = append(f.data, make([]byte, pieces.Len())...)
	pieces.CopyTo(f.data[start:])
	end := len(f.data) - 1
	f.kind = frameKind(f.data[end])
	f.data = f.data[:end]
	return nil
}
