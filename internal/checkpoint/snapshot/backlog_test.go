package snapshot

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
)

func TestRecordsRoundTripAndShowDamage(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	times := []int64{math.MinInt64, -1, 0, 1 << 40, math.MaxInt64}
	records := make([]Record, 3000) // several blocks
	for i := range records {
		records[i] = Record{random.IntN(3), times[random.IntN(5)], times[random.IntN(5)], bytes.Repeat([]byte{byte(i)}, random.IntN(200))}
	}
	var file bytes.Buffer
	if err := WriteRecords(&file, records, 128<<10); err != nil {
		t.Fatal(err)
	}
	if got, err := ReadRecords(bytes.NewReader(file.Bytes()), 3); err != nil || !reflect.DeepEqual(got, records) {
		t.Fatalf("got %d other records, error %v", len(got), err)
	}
	if _, err := ReadRecords(bytes.NewReader(file.Bytes()), 2); !errors.Is(err, ErrDamaged) {
		t.Errorf("a record of an unknown edge: got %v", err)
	}
	for range 50 {
		flipped := bytes.Clone(file.Bytes())
		flipped[random.IntN(len(flipped))] ^= 1 << random.IntN(8)
		if _, err := ReadRecords(bytes.NewReader(flipped), 3); !errors.Is(err, ErrDamaged) {
			t.Fatalf("a flipped bit: got %v", err)
		}
	}
}
