// Package debezium reads the JSON events of Debezium's connectors as the changes of a table.
//
//	source := debezium.Topics(cluster, func(o Order) int64 { return o.ID }, "shop.public.orders")
//	orders := table.FromChanges(weir.From(job, "order events", source), "orders")
//
// Rows are read by the rules of encoding/json. Events may be wrapped with their schema or not.
// Debezium does not keep a transaction together across topics or partitions, so a query over such
// tables is exact for the events that have been read, and not for a state of the database.
package debezium

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir/weir/connector/internal/jsonrules"
	"github.com/weir/weir/connector/kafka"
	"github.com/weir/weir/table"
)

// placeholder is what the PostgreSQL connector sends, by default, for a large value that an update
// has left unchanged.
const placeholder = "__debezium_unavailable_value"

// placeholders are its forms, which go by the type of the column.
var placeholders = [][]byte{
	[]byte(placeholder),
	base64.StdEncoding.AppendEncode(nil, []byte(placeholder)),
	placeholderAsArray("%d"),
	placeholderAsArray("%d.0"),
	[]byte("b68a35a7-17ad-35b3-af2a-ae46edb4545a"), // An array of UUIDs has the one of version 3 for it.
}

// placeholderAsArray returns the form for an array of numbers, which has one for each byte.
func placeholderAsArray(format string) []byte {
	var numbers []string
	for _, b := range []byte(placeholder) {
		numbers = append(numbers, fmt.Sprintf(format, b))
	}
	return []byte("[" + strings.Join(numbers, ",") + "]")
}

// Topics reads the events of one table. key must depend only on the columns of its primary key.
func Topics[K comparable, V any](cluster kafka.Cluster, key func(V) K, topics ...string) *kafka.Source[table.Change[K, V]] {
	decode := Decoder(key)
	return kafka.Decode(cluster, func(r kafka.Record) (table.Change[K, V], error) { return decode(r.Key, r.Value) }, topics...)
}

// Decoder returns a function that makes a change of an event, for events that come from elsewhere
// than Kafka. It needs the event's key only for a tombstone, whose value is nil.
func Decoder[K comparable, V any](key func(V) K) func(eventKey, eventValue []byte) (table.Change[K, V], error) {
	return decoder[K, V]{key, jsonrules.For[V]()}.decode
}

type decoder[K comparable, V any] struct {
	key     func(V) K
	options json.Options
}

// An envelope is an event, or the wrapping that Kafka Connect puts around one with schemas.enable.
type envelope struct {
	Op     string         `json:"op"`
	Before jsontext.Value `json:"before"`
	After  jsontext.Value `json:"after"`

	Schema  jsontext.Value `json:"schema"`
	Payload jsontext.Value `json:"payload"`
}

func isObject(v jsontext.Value) bool { return v.Kind() == '{' }

func (d decoder[K, V]) decode(eventKey, eventValue []byte) (c table.Change[K, V], err error) {
	if eventValue == nil {
		// Compaction may have removed the delete that came before the tombstone.
		return d.tombstone(eventKey)
	}
	var e envelope
	err = json.Unmarshal(eventValue, &e)
	if payload := e.Payload; err == nil && e.Op == "" && isObject(payload) {
		e = envelope{}
		err = json.Unmarshal(payload, &e)
	}
	switch {
	case err != nil:
		return c, err
	case e.Op == "c" || e.Op == "r" || e.Op == "u":
		return d.set(e)
	case e.Op == "d":
		c, err = d.change(e.Before, "before")
		c.Deleted = true
		return c, err
	case e.Op == "t":
		return c, errors.New("the table was truncated, which cannot be told key by key; give the tables new names, and start after this event")
	case e.Op == "":
		return c, errors.New(`it has no "op", and so is no Debezium event; is it flattened by ExtractNewRecordState?`)
	}
	return c, fmt.Errorf("its operation, %.20q, changes no row", e.Op)
}

func (d decoder[K, V]) change(row jsontext.Value, name string) (c table.Change[K, V], err error) {
	if !isObject(row) {
		return c, fmt.Errorf("its %q is no row", name)
	}
	if err := json.Unmarshal(row, &c.Row, d.options); err != nil {
		return c, fmt.Errorf("its %q: %w", name, err)
	}
	c.Key = d.key(c.Row)
	return c, nil
}

func (d decoder[K, V]) set(e envelope) (table.Change[K, V], error) {
	c, err := d.change(e.After, "after")
	if err != nil {
		return c, err
	}
	if isObject(e.Before) {
		if old, err := d.change(e.Before, "before"); err == nil && old.Key != c.Key {
			return c, fmt.Errorf("an update changes the key from %v to %v, so that is not the table's primary key", old.Key, c.Key)
		}
	}
	// A column that V leaves out does no harm.
	if hasPlaceholder(e.After) {
		if kept, err := json.Marshal(&c.Row, d.options); err != nil || hasPlaceholder(kept) {
			return c, errors.New("it lacks a large value that the update has left unchanged; set the table's REPLICA IDENTITY to FULL")
		}
	}
	return c, nil
}

func hasPlaceholder(row []byte) bool {
	return slices.ContainsFunc(placeholders, func(form []byte) bool { return bytes.Contains(row, form) })
}

// tombstone reads an event's key, which is a row with only the columns of the primary key.
func (d decoder[K, V]) tombstone(eventKey []byte) (c table.Change[K, V], err error) {
	var wrapped envelope
	if json.Unmarshal(eventKey, &wrapped) == nil && isObject(wrapped.Schema) && isObject(wrapped.Payload) {
		eventKey = wrapped.Payload
	}
	c, err = d.change(eventKey, "key")
	c.Deleted = true
	return c, err
}
