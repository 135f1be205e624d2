package copytext

import (
	"database/sql/driver"
	"strings"
	"testing"
	"time"
)

func TestSnakeCase(t *testing.T) {
	for name, want := range map[string]string{
		"ID": "id", "UserID": "user_id", "HTTPStatus": "http_status", "TagIDs": "tag_ids",
		"Line2": "line2", "P99Latency": "p99_latency", "Has_Gap": "has_gap", "ÜberMaß": "über_maß",
	} {
		if got := snakeCase(name); got != want {
			t.Errorf("%s becomes %s, want %s", name, got, want)
		}
	}
}

func refusal[T any]() error {
	_, err := For[T]()
	return err
}

func TestRefusedTypes(t *testing.T) {
	type Inner struct{ ID int }
	type tree []tree
	type twice struct {
		Inner
		Key int `db:"id"`
	}
	for want, err := range map[string]error{
		"must be a struct":      refusal[*Inner](),
		"no exported fields":    refusal[time.Time](),
		"embedded pointer":      refusal[struct{ *Inner }](),
		`are for column "id"`:   refusal[twice](),
		"can hold a chan int":   refusal[struct{ C []chan int }](),
		"can hold a interface":  refusal[struct{ V any }](),
		"tree contains itself":  refusal[struct{ T tree }](),
		"can hold a complex128": refusal[struct{ Z *complex128 }](),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

type valuer struct{ value driver.Value }

func (v valuer) Value() (driver.Value, error) { return v.value, nil }

func TestLine(t *testing.T) {
	type row struct {
		At    time.Time
		Whole float64
		Sum   [2]byte
		Text  string
		Value valuer
	}
	l, err := For[row]()
	if err != nil {
		t.Fatal(err)
	}
	r := row{time.Date(1969, 12, 31, 23, 59, 59, 999999999, time.UTC), 1e7, [2]byte{1, 255}, "\\a\t\n\r", valuer{[]byte{10}}}
	const want = "before\n1969-12-31 23:59:59.999999+00\t10000000\t" + `\\x01ff` + "\t" + `\\a\t\n\r` + "\t" + `\\x0a` + "\n"
	if got, err := l.Append([]byte("before\n"), &r); string(got) != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	r.Value.value = r
	if got, err := l.Append([]byte("before\n"), &r); string(got) != "before\n" || err == nil {
		t.Errorf("a bad value gives %q, %v", got, err)
	}
}

func TestHead(t *testing.T) {
	for size, want := range map[int]string{0: "ab\n", 4: "ab\n", 5: "ab\nc\n", 8: "ab\nc\n", 99: "ab\nc\ndef\n"} {
		if got := Head([]byte("ab\nc\ndef\n"), size); string(got) != want {
			t.Errorf("%d bytes: got %q, want %q", size, got, want)
		}
	}
}
