package remote

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/execution/launch"
	"github.com/weir/weir/internal/task/exchange"
	"github.com/weir/weir/internal/task/message"
	"github.com/weir/weir/internal/task/shuffle"
	"github.com/weir/weir/restart"
)

func across(t *testing.T, body any) (got any) {
	t.Helper()
	var wire bytes.Buffer
	if err := errors.Join(gob.NewEncoder(&wire).Encode(&body), gob.NewDecoder(&wire).Decode(&got)); err != nil {
		t.Fatal(err)
	}
	return got
}

// fill gives every pointer, map and slice something to hold, and every other field n. With
// zero for that, it shows what gob would leave out.
func fill(v reflect.Value, n int) {
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(int64(n), 0)))
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), n)
		}
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), n)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fallthrough
	case kind == reflect.Array:
		fill(v.Index(0), n)
	case kind == reflect.Map:
		item := reflect.New(v.Type().Elem()).Elem()
		fill(item, n)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.Zero(v.Type().Key()), item)
	case kind == reflect.String:
		v.SetString("\xff"[:n])
	case kind == reflect.Bool:
		v.SetBool(n > 0)
	case kind != reflect.Interface:
		v.Set(reflect.ValueOf(n).Convert(v.Type()))
	}
}

func TestEveryMessageCrossesWhole(t *testing.T) {
	source, err := os.ReadFile("../../task/message/message.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, declared := range regexp.MustCompile(`func \((\w+)\) (?:event|command)\(\)`).FindAllSubmatch(source, -1) {
		if !slices.ContainsFunc(bodies, func(b any) bool { return fmt.Sprintf("%T", b) == "message."+string(declared[1]) }) {
			t.Errorf("message.%s is not registered", declared[1])
		}
	}
	for _, body := range bodies {
		for n := range 2 {
			v := reflect.New(reflect.TypeOf(body)).Elem()
			fill(v, n)
			if diff := cmp.Diff(v.Interface(), across(t, v.Interface())); diff != "" {
				t.Errorf("%T: %s", body, diff)
			}
		}
	}
}

func TestErrorsKeepTheirMeaning(t *testing.T) {
	own := errors.New("the user's own")
	lost := &shuffle.Lost{Cause: restart.Outage(fs.ErrNotExist)}
	meaning := func(err error) []any {
		var partition *message.PartitionID
		if lost, ok := errors.AsType[*shuffle.Lost](err); ok {
			partition = &lost.Partition
		}
		return []any{err.Error(), restart.IsPermanent(err), launch.IsOutage(err), partition,
			errors.Is(err, own), errors.Is(err, snapshot.ErrDamaged), errors.Is(err, fs.ErrNotExist)}
	}
	for _, err := range []error{
		own, restart.Permanent(own), fmt.Errorf("in: %w", restart.Outage(own)), fmt.Errorf("in: %w", snapshot.ErrMissing),
		&fs.PathError{Op: "write", Path: "x", Err: syscall.ENOSPC}, errors.Join(lost, own),
	} {
		got := across(t, sealEvent(message.Event{Body: message.Failed{Err: err}})).(message.Event).Body.(message.Failed).Err
		if diff := cmp.Diff(meaning(err), meaning(got)); diff != "" {
			t.Errorf("%v: %s", err, diff)
		}
	}
}

func TestElementsCrossWhole(t *testing.T) {
	var barrier message.Barrier
	fill(reflect.ValueOf(&barrier).Elem(), 1)
	key := channelKey{1, 70_000, 3}
	for _, e := range []exchange.Element{
		{Kind: exchange.Watermark, Watermark: -5}, {Kind: exchange.Barrier, Barrier: &barrier}, {Kind: exchange.Records, Batch: exchange.Packed("records")},
		{Kind: exchange.Idle}, {Kind: exchange.Active}, {Kind: exchange.End}, {Kind: exchange.Probe},
	} {
		m, _ := appendElement(nil, key, e, func(dst []byte, b exchange.Batch) ([]byte, error) { return append(dst, b.(exchange.Packed)...), nil })
		gotKey, got, err := parseElement(m)
		if diff := cmp.Diff(e, got, cmpopts.EquateEmpty()); diff != "" || gotKey != key || err != nil {
			t.Errorf("channel %v, error %v: %s", gotKey, err, diff)
		}
		if _, _, err := parseElement(m[:len(m)-1]); err == nil && e.Kind != exchange.Records {
			t.Errorf("an element of kind %d that is cut short is accepted", e.Kind)
		}
	}
}
