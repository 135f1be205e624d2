package cdc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/restart"
)

// This file follows the chapter "Logical Replication Message Formats" of the server's manual, at
// version 1 of the protocol. There a transaction comes only once it has committed, and in one piece.

var (
	errMalformed = errors.New("the server has sent a malformed message")
	errColumns   = restart.Permanent(errors.New("a change lacks a column of the job's, or has another key than the snapshot; " + reloadAdvice))
)

// A decoder turns the messages of the plug-in pgoutput into events.
type decoder struct {
	tables []decodedTable
	byOID  map[uint32]*decodedTable

	inTransaction bool
	// begun has the ids of the transactions that have come, until the caller empties it.
	begun []uint32
	// described says that the server has named a table's columns, until the caller clears it. The
	// server does that before a table's first change, and again after any DDL on the table.
	described bool
	// read is the place before which all commits have been decoded.
	read lsn
	// events are full, and size is that of all changes that have not been taken.
	events []event
	size   int
}

type decodedTable struct {
	wantedTable
	// next is the event that is being filled. Its changes are a buffer that is reused.
	next event
	// fields has the job's column for each of the server's, or -1. It is nil until the server has named them.
	fields []int
	tuple  tuple
}

func newDecoder(wanted []wantedTable, tables []relation, from lsn) *decoder {
	d := &decoder{tables: make([]decodedTable, len(tables)), byOID: map[uint32]*decodedTable{}, read: from}
	for i, t := range tables {
		d.tables[i] = decodedTable{wantedTable: wanted[i], next: event{Table: i, Columns: t.traits}, tuple: make(tuple, len(t.traits))}
		d.byOID[t.oid] = &d.tables[i]
	}
	return d
}

// take returns the events of all that has been decoded. They are in order for each table.
func (d *decoder) take() []event {
	for i := range d.tables {
		d.endEvent(&d.tables[i])
	}
	events := d.events
	d.events = nil
	d.size = 0
	return events
}

func (d *decoder) endEvent(t *decodedTable) {
	if e := t.next; len(e.Changes) > 0 {
		e.Changes = bytes.Clone(e.Changes)
		d.events = append(d.events, e)
		t.next.Changes = t.next.Changes[:0]
	}
}

// decode takes the body of a message of the replication protocol.
func (d *decoder) decode(body []byte) (err error) {
	m := &message{data: body}
	switch m.byte() {
	case 'k': // A keepalive says how far the server has decoded the WAL.
		if end := lsn(m.uint64()); !d.inTransaction {
			d.read = max(d.read, end)
		}
	case 'w':
		m.bytes(3 * 8) // two places in the WAL, and the time
		err = d.decodeOutput(m)
	}
	if m.short {
		return errMalformed
	}
	return err
}

func (d *decoder) decodeOutput(m *message) error {
	switch kind := m.byte(); kind {
	case 'B':
		m.bytes(8 + 8) // where and when it commits
		d.begun = append(d.begun, m.uint32())
		d.inTransaction = true
	case 'C':
		m.bytes(1 + 8) // flags, and where the commit record begins
		d.read = max(d.read, lsn(m.uint64()))
		d.inTransaction = false
	case 'R':
		if t := d.byOID[m.uint32()]; t != nil {
			d.described = true
			return t.decodeColumns(m)
		}
	case 'I', 'U', 'D':
		if t := d.byOID[m.uint32()]; t != nil {
			return d.decodeChange(t, kind, m)
		}
	case 'T':
		tables := m.uint32()
		m.byte() // options
		for ; tables > 0 && !m.short; tables-- {
			if t := d.byOID[m.uint32()]; t != nil {
				t.next.Changes = append(t.next.Changes, opTruncate)
				d.size++
			}
		}
	}
	return nil // The others name origins and types.
}

// decodeColumns takes the columns that a table's further changes will have.
func (t *decodedTable) decodeColumns(m *message) error {
	m.string() // schema
	m.string() // name
	m.byte()   // replica identity
	t.fields = make([]int, m.uint16())
	found := 0
	for i := range t.fields {
		inIdentity := m.byte()&1 != 0
		field := slices.Index(t.columns, m.string())
		m.bytes(4 + 4) // type and its modifier
		t.fields[i] = field
		if field >= 0 && (inIdentity || traits(t.next.Columns[field])&inKey == 0) {
			found++
		}
	}
	if found != len(t.columns) {
		return fmt.Errorf("table %s: %w", t.name, errColumns)
	}
	return nil
}

func (d *decoder) decodeChange(t *decodedTable, op byte, m *message) error {
	changes := t.next.Changes
	// An update has the old key, or the whole old row, only if the key has changed or is stored out
	// of line, or if the replica identity is FULL.
	hasOld := m.byte() != 'N'
	if op == opUpdate && hasOld {
		op = opMove
	}
	changes = append(changes, op)
	if hasOld {
		if !t.decodeTuple(m) {
			return errMalformed
		}
		for i := range t.tuple {
			if traits(t.next.Columns[i])&inKey == 0 {
				t.tuple[i] = value{}
			}
		}
		changes = t.tuple.append(changes)
	}
	if op != opDelete {
		if hasOld && m.byte() != 'N' || !t.decodeTuple(m) {
			return errMalformed
		}
		changes = t.tuple.append(changes)
	}
	d.size += len(changes) - len(t.next.Changes)
	t.next.Changes = changes
	if len(changes) >= eventBytes {
		d.endEvent(t)
	}
	return nil
}

// decodeTuple makes the table's tuple point into the message.
func (t *decodedTable) decodeTuple(m *message) (ok bool) {
	if int(m.uint16()) != len(t.fields) {
		return false
	}
	for _, field := range t.fields {
		var v value
		switch m.byte() {
		case 'n':
		case 'u':
			v.unchanged = true
		case 't':
			v.text = m.bytes(int(m.uint32()))
		default:
			return false
		}
		if field >= 0 {
			t.tuple[field] = v
		}
	}
	return true
}

// A message is read from its front. Past its end it yields zeros, and is marked as short.
type message struct {
	data  []byte
	short bool
}

func (m *message) bytes(n int) []byte {
	if n < 0 || n > len(m.data) {
		m.short = true
		return make([]byte, 8)
	}
	front := m.data[:n]
	m.data = m.data[n:]
	return front
}

func (m *message) byte() byte     { return m.bytes(1)[0] }
func (m *message) uint16() uint16 { return binary.BigEndian.Uint16(m.bytes(2)) }
func (m *message) uint32() uint32 { return binary.BigEndian.Uint32(m.bytes(4)) }
func (m *message) uint64() uint64 { return binary.BigEndian.Uint64(m.bytes(8)) }

func (m *message) string() string {
	text := m.bytes(bytes.IndexByte(m.data, 0))
	m.byte()
	return string(text)
}
