package debezium_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir/connector/debezium"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/table"
)

type user struct {
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	Photo []byte `json:"photo"`
}

type change = table.Change[int64, user]

var decode = debezium.Decoder(func(u user) int64 { return u.ID })

func ExampleDecoder() {
	decode := debezium.Decoder(func(u user) int64 { return u.ID })
	c, err := decode(nil, []byte(`{"op":"c","before":null,"after":{"id":7,"name":"first"}}`))
	fmt.Println(c.Key, c.Row.Name, c.Deleted, err)
	// Output: 7 first false <nil>
}

func withSchema(payload string) string {
	return `{"schema":{"type":"struct","fields":[],"optional":false},"payload":` + payload + `}`
}

func TestEventsBecomeChanges(t *testing.T) {
	const large = 1<<53 + 1
	set := change{Key: large, Row: user{ID: large, Name: "n"}}
	deleted := change{Key: large, Row: user{ID: large}, Deleted: true}
	const row, key = `{"id":9007199254740993,"name":"n"}`, `{"id":9007199254740993}`
	for event, want := range map[string]change{
		`{"before":null,"after":` + row + `,"source":{"lsn":1},"op":"c","ts_ms":1}`:                  set,
		`{"after":` + row + `,"op":"r"}`:                                                             set,
		`{"before":{"id":9007199254740993,"name":"old"},"after":` + row + `,"op":"u"}`:               set,
		`{"after":{"id":9007199254740993,"name":"n","bio":"__debezium_unavailable_value"},"op":"u"}`: set,
		`{"before":{"id":9007199254740993,"name":null},"after":null,"op":"d"}`:                       deleted,
	} {
		for _, event := range []string{event, withSchema(event)} {
			got, err := decode(nil, []byte(event))
			testutil.NoError(t, err)
			testutil.Equal(t, got, want)
		}
	}
	for _, key := range []string{key, withSchema(key)} {
		got, err := decode([]byte(key), nil)
		testutil.NoError(t, err)
		testutil.Equal(t, got, deleted)
	}
}

func TestEventsThatWouldMakeAWrongTableAreRefused(t *testing.T) {
	for event, want := range map[string]string{
		`{"op":"t"}`:                      "truncated",
		`{"op":"m"}`:                      "changes no row",
		`{"id":1,"name":"flat"}`:          "ExtractNewRecordState",
		`{"op":"d","before":null}`:        `"before" is no row`,
		`{"op":"c"}`:                      `"after" is no row`,
		`{"op":"c"`:                       "unexpected EOF",
		`{"op":"c","after":{"id":"one"}}`: `its "after"`,
		`{"op":"u","before":{"id":1},"after":{"id":2}}`:                                  "primary key",
		`{"op":"u","after":{"id":1,"name":"__debezium_unavailable_value"}}`:              "REPLICA IDENTITY",
		`{"op":"u","after":{"id":1,"photo":"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="}}`: "REPLICA IDENTITY",
	} {
		if _, err := decode(nil, []byte(event)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives the error %v, want one with %q", event, err, want)
		}
	}
	if _, err := decode(nil, nil); err == nil {
		t.Error("a tombstone without a key deletes a row")
	}
}

func TestArraysThatAreLeftOutAreRefused(t *testing.T) {
	type row struct {
		Counts  []int64
		Weights []float64
		Friends []string
	}
	decode := debezium.Decoder(func(row) int { return 0 })
	const numbers = "95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101"
	for _, column := range []string{
		`"counts":[` + numbers + `]`,
		`"weights":[` + strings.ReplaceAll(numbers, ",", ".0,") + `.0]`,
		`"friends":["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`,
	} {
		_, err := decode(nil, []byte(`{"op":"u","after":{`+column+`}}`))
		if err == nil || !strings.Contains(err.Error(), "REPLICA IDENTITY") {
			t.Errorf("%s gives the error %v", column, err)
		}
	}
}
