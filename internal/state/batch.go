package state

import "github.com/weir/weir/statebackend"

// A batch holds copies of entries in one buffer.
type batch struct {
	buf  []byte
	list []statebackend.Entry
}

func (b *batch) reset()   { b.buf, b.list = b.buf[:0], b.list[:0] }
func (b *batch) len() int { return len(b.list) }

// add copies e. When buf grows, earlier entries keep pointing to its old array.
func (b *batch) add(e statebackend.Entry) {
	start, mid := len(b.buf), len(b.buf)+len(e.Key)
	b.buf = append(append(b.buf, e.Key...), e.Value...)
	b.list = append(b.list, statebackend.Entry{Key: b.buf[start:mid:mid], Value: b.buf[mid:], Delete: e.Delete})
}

func (b *batch) entries() []statebackend.Entry { return b.list }
