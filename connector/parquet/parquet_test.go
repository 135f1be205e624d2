package parquet_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/connector/parquet"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/weirtest"
)

var must = testutil.NoError

// read returns the rows of a source, and the errors of those that it has rejected.
func read[T any](t *testing.T, source *parquet.Source[T]) (rows []T, rejected []string, _ error) {
	job := weir.NewJob("read", weir.Config{Storage: storage.Memory(), Parallelism: 1, Logger: slog.New(slog.DiscardHandler)})
	in := weir.From(job, "in", source)
	out, bad := weirtest.NewOutput[T]("out"), weirtest.NewOutput[weir.DeadLetter[string]]("bad")
	out.Collect(in)
	bad.Collect(weir.DeadLetters[string](in))
	err := job.Run(t.Context())
	for _, letter := range bad.Committed() {
		rejected = append(rejected, letter.Error)
	}
	return out.Committed(), rejected, err
}

func mustRead[T any](t *testing.T, source *parquet.Source[T]) []T {
	t.Helper()
	rows, rejected, err := read(t, source)
	must(t, err)
	testutil.Equal(t, rejected, nil)
	return rows
}

// write has a sink publish rows, and returns the errors of those that it has refused.
func write[T any](t *testing.T, sink *file.Sink[T], rows ...T) (refused []error) {
	t.Helper()
	start := weir.Start{Job: "job", Sink: "sink", Lineage: "x", Epoch: 1}
	must(t, sink.Recover(t.Context(), start, nil))
	w, err := sink.Open(t.Context(), start, 0)
	must(t, err)
	for _, row := range rows {
		if err := w.Write(row); err != nil {
			refused = append(refused, err)
		}
	}
	id := weir.TxnID{Lineage: "x", Checkpoint: checkpoint.ID{Epoch: 1, Seq: 1}}
	txn, _, err := w.Prepare(id, true)
	must(t, errors.Join(err, w.Close(), sink.Commit(t.Context(), []weir.Txn[file.Txn]{{ID: id, Value: txn}})))
	return refused
}

// written returns the path of a file with some rows.
func written[T any](t *testing.T, rows ...T) string {
	t.Helper()
	dir := t.TempDir()
	testutil.Equal(t, write(t, parquet.Sink[T](dir), rows...), nil)
	return testutil.Must(filepath.Glob(filepath.Join(dir, "part-*.parquet")))[0]
}

// same tells nil from empty.
func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateNaNs(), cmpopts.EquateComparable(netip.Addr{})); diff != "" {
		t.Fatalf("(-want +got):\n%.3000s", diff)
	}
}

type stop struct {
	Name  string
	Waits []*int32
}

type Audit struct{ By string }

// everything has a field of each kind.
type everything struct {
	Audit
	Bool     bool
	Int8     int8
	Int      int
	Uint16   uint16
	Uint32   uint32
	Uint64   uint64
	Float32  float32
	Float64  float64
	Text     string `parquet:"a text"`
	Bytes    []byte
	Hash     [3]byte
	ID       uuid.UUID
	Address  netip.Addr
	Duration time.Duration
	Micros   time.Time
	Millis   time.Time       `parquet:",millis"`
	Nanos    *time.Time      `parquet:",nanos"`
	Dates    []time.Time     `parquet:",date"`
	Small    decimal.Decimal `parquet:",decimal(9,2)"`
	Medium   decimal.Decimal `parquet:",decimal(18, 4)"`
	Large    *decimal.Decimal
	Maybe    *string
	Matrix   [][]float64
	Stops    []stop
	First    *stop
	Tags     map[string][]int64
	Skipped  chan int `parquet:"-"`
}

func some[T any](r *rand.Rand, next func() T) []T {
	if r.IntN(4) == 0 {
		return nil
	}
	values := []T{}
	for range r.IntN(4) {
		values = append(values, next())
	}
	return values
}

func maybe[T any](r *rand.Rand, v T) *T {
	if r.IntN(3) == 0 {
		return nil
	}
	return &v
}

func anything(r *rand.Rand) everything {
	text := func() string { return strings.Repeat(string(rune(0x20+r.IntN(0x3000))), r.IntN(20)) }
	instant := func(unit time.Duration) time.Time { return time.Unix(0, r.Int64()-1<<62).UTC().Truncate(unit) }
	anyStop := func() stop { return stop{text(), some(r, func() *int32 { return maybe(r, int32(r.Uint32())) })} }
	e := everything{
		Audit: Audit{text()}, Bool: r.IntN(2) == 0, Int8: int8(r.Int()), Int: int(r.Uint64()), Uint16: uint16(r.Int()), Uint32: r.Uint32(), Uint64: r.Uint64(),
		Float32: float32(r.NormFloat64()), Float64: []float64{r.NormFloat64(), math.Inf(-1), math.NaN()}[r.IntN(3)],
		Text: text(), Bytes: some(r, func() byte { return byte(r.Int()) }), Hash: [3]byte{byte(r.Int()), 0, 0xff}, ID: uuid.UUID{15: byte(r.Int())},
		Address: netip.AddrFrom4([4]byte{10, 0, 0, byte(r.Int())}), Duration: time.Duration(r.Int64()),
		Micros: instant(time.Microsecond), Millis: instant(time.Millisecond), Nanos: maybe(r, instant(1)),
		Dates: some(r, func() time.Time { return instant(24 * time.Hour) }),
		Small: decimal.New(r.Int64N(2e9-1)-1e9+1, -2), Medium: decimal.New(r.Int64N(1e18)-5e17, -4), Large: maybe(r, decimal.New(int64(r.Uint64()), int32(-r.IntN(18)))),
		Maybe: maybe(r, text()), Matrix: some(r, func() []float64 { return some(r, r.Float64) }), Stops: some(r, anyStop), First: maybe(r, anyStop()),
	}
	if keys := some(r, text); keys != nil {
		e.Tags = map[string][]int64{}
		for _, key := range keys {
			e.Tags[key] = some(r, r.Int64)
		}
	}
	return e
}

func manyThings(seed uint64, n int) (rows []everything) {
	r := rand.New(rand.NewPCG(seed, 0))
	for range n {
		rows = append(rows, anything(r))
	}
	return rows
}

func TestEveryTypeComesBackAsItWas(t *testing.T) {
	t.Parallel()
	for seed, option := range []func(*file.Sink[everything]) *file.Sink[everything]{
		(*file.Sink[everything]).Gzip, (*file.Sink[everything]).Zstd,
		func(s *file.Sink[everything]) *file.Sink[everything] { return s.RollSize(50_000) },
	} {
		dir, rows := t.TempDir(), append(manyThings(uint64(seed), 400), everything{})
		testutil.Equal(t, write(t, option(parquet.Sink[everything](dir)), rows...), nil)
		same(t, mustRead(t, parquet.Read[everything](dir)), rows)
	}
}

// Many distinct strings outgrow the dictionary, and many bytes the row group.
func TestLargeFileComesBack(t *testing.T) {
	t.Parallel()
	type row struct {
		N     int
		Words []string
	}
	rows := make([]row, 40_000)
	for n := range rows {
		rows[n] = row{n, []string{fmt.Sprintf("%0900d", n), "x"}}
	}
	source := parquet.Read[row](written(t, rows...))
	testutil.Equal(t, len(testutil.Must(source.Splits(t.Context(), nil)).Splits), 2)
	if !reflect.DeepEqual(mustRead(t, source), rows) {
		t.Error("the rows differ")
	}
}

type one[T any] struct{ V T }

// converts checks what a column with one value gives in a field of another type. want is a part of the
// error if it is a string that starts with "!".
func converts[To, From any](t *testing.T, value From, want any) {
	t.Helper()
	path := written(t, one[From]{value})
	rows, rejected, err := read(t, parquet.Read[one[To]](path))
	if text, _ := want.(string); !strings.HasPrefix(text, "!") {
		must(t, err)
		testutil.Equal(t, rejected, nil)
		same(t, rows, []one[To]{{want.(To)}})
		return
	}
	if len(rejected) == 1 {
		err = errors.New(rejected[0])
	}
	testutil.ErrorContains(t, err, path, `column "V"`, want.(string)[1:])
	testutil.Equal(t, len(rows), 0)
}

func TestNumberIsConvertedOnlyWhereNothingIsLost(t *testing.T) {
	t.Parallel()
	converts[int8](t, int64(-128), int8(-128))
	converts[int8](t, int64(128), "!range")
	converts[uint64](t, int32(-1), "!-1")
	converts[int64](t, uint64(math.MaxInt64), int64(math.MaxInt64))
	converts[int64](t, uint64(math.MaxInt64+1), "!9223372036854775808")
	converts[int64](t, uint32(math.MaxUint32), int64(math.MaxUint32))
	converts[float64](t, int64(1<<62), float64(1<<62))
	converts[float64](t, int64(1<<53+1), "!exactly")
	converts[float32](t, int32(1<<24+1), "!exactly")
	converts[float32](t, 0.5, float32(0.5))
	converts[float32](t, 0.1, "!exactly")
	converts[float32](t, 1e300, "!exactly")
	converts[float64](t, float32(0.1), float64(float32(0.1)))
	converts[int64](t, float64(1<<62), int64(1<<62))
	converts[int64](t, math.Copysign(0, -1), int64(0))
	converts[int64](t, 2.5, "!exactly")
	converts[int64](t, math.NaN(), "!NaN")
	converts[int64](t, math.Inf(1), "!Inf")
	converts[int](t, decimal.New(12, 0), 12)
	converts[int](t, decimal.New(125, -1), "!12.5")
	converts[float64](t, decimal.New(-1234, -2), -12.34)
	converts[float64](t, decimal.RequireFromString("0.123456789012345678"), "!exactly")
	converts[decimal.Decimal](t, 0.1, decimal.New(1, -1))
	converts[decimal.Decimal](t, "1.50", decimal.New(15, -1))
	converts[json.Number](t, decimal.New(-1250, -2), json.Number("-12.5"))
	converts[json.Number](t, float32(0.1), json.Number("0.1"))
	converts[json.Number](t, "twelve", "!twelve")
	converts[string](t, 7, "7")
	converts[int](t, "7", "!cannot be read into a int")
	converts[int](t, true, "!cannot be read")
	converts[int](t, []int{1}, "!a list or a map")
	converts[[]int](t, 1, "!cannot be read")
	converts[int](t, time.Unix(1, 0), "!TIMESTAMP")
	converts[time.Time](t, 1, "!not a timestamp")
	converts[time.Time](t, "2024-01-31 12:00:00", time.Date(2024, 1, 31, 12, 0, 0, 0, time.UTC))
	converts[string](t, []byte{0xff}, "!UTF-8")
	converts[int](t, (*int)(nil), "!it is null")
	converts[*int8](t, 5, new(int8(5)))
}

func TestSchemasMayDrift(t *testing.T) {
	t.Parallel()
	type (
		old struct {
			UserID  int32
			Dropped string
		}
		newer struct {
			Rating *int  `parquet:"rating"`
			UserID int64 `parquet:"user_id"`
			Tags   []string
		}
		row struct {
			UserID int64
			Rating int `parquet:",optional"`
			Tags   []string
			Day    time.Time
		}
		strict struct{ UserID, Rating int }
	)
	dir := t.TempDir()
	place := func(path, name string) {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		must(t, os.Rename(path, filepath.Join(dir, name)))
	}
	place(written(t, old{1, "x"}), "day=2024-01-01/a.parquet")
	place(written(t, newer{new(5), 2, []string{"new"}}, newer{UserID: 3}), "day=2024-01-02/000000_0")
	for _, name := range []string{"README.md", "_SUCCESS", "day=2024-01-02/.000000_0.crc", "day=2023-12-31/skipped.parquet", "_temporary/a.parquet"} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("no Parquet"), 0o666))
	}
	in2024 := func(day string) bool { return day >= "2024" }
	day := func(n int) time.Time { return time.Date(2024, 1, n, 0, 0, 0, 0, time.UTC) }
	same(t, mustRead(t, parquet.Read[row](dir).Where("day", in2024)), []row{{1, 0, nil, day(1)}, {2, 5, []string{"new"}, day(2)}, {3, 0, nil, day(2)}})

	_, _, err := read(t, parquet.Read[strict](dir).Where("day", in2024))
	testutil.ErrorContains(t, err, "a.parquet", `no column "Rating"`, `"UserID", "Dropped"`)
	_, _, err = read(t, parquet.Read[row](dir))
	testutil.ErrorContains(t, err, "skipped.parquet", "not a Parquet file")
	_, _, err = read(t, parquet.Read[row](filepath.Join(dir, "*.pq")))
	testutil.ErrorContains(t, err, "no file to read")
}

func TestStructWithNoneOfItsColumnsIsStillNullOrNot(t *testing.T) {
	t.Parallel()
	type (
		old   struct{ Lines []string }
		newer struct{ Zip *string }
	)
	path := written(t, one[[]*old]{[]*old{{[]string{"a", "b"}}, nil, {}}}, one[[]*old]{})
	same(t, mustRead(t, parquet.Read[one[[]*newer]](path)), []one[[]*newer]{{[]*newer{{}, nil, {}}}, {}})
	_, _, err := read(t, parquet.Read[newer](path))
	testutil.ErrorContains(t, err, `no column "Zip"`)
	_, _, err = read(t, parquet.Read[one[[]*old]](path).OrderBy("V"))
	testutil.ErrorContains(t, err, "a struct or a list")
}

func TestFolderIsReadOnceAndWithoutAJobsOwnFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, name := range []string{"real/.lock", ".lock", "epochs/1", "data/1", "state/.lock", "state/epochs/1", "saved/metadata", "saved/data/1", "weir-scratch/1"} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("no Parquet"), 0o666))
	}
	must(t, os.Rename(written(t, one[int]{1}), filepath.Join(dir, "real", "a.parquet")))
	must(t, errors.Join(os.Symlink("real", filepath.Join(dir, "latest")), os.Symlink("..", filepath.Join(dir, "real", "loop"))))
	listing := testutil.Must(parquet.Read[one[int]](dir).Splits(t.Context(), nil))
	testutil.Equal(t, len(listing.Splits), 1)
	testutil.Equal(t, listing.Splits[0].Position.File, "real/a.parquet")
	testutil.Equal(t, len(listing.Warnings), 1)
	same(t, mustRead(t, parquet.Read[one[int]](filepath.Join(dir, "l*", "*.parquet"))), []one[int]{{1}})
}

func TestTypesThatNoFileHoldsAreRefused(t *testing.T) {
	t.Parallel()
	type tree struct{ Children []tree }
	refused := func(err error, want string) {
		t.Helper()
		testutil.ErrorContains(t, err, want)
	}
	start := weir.Start{Lineage: "x"}
	refused(parquet.Sink[int]("out").Recover(t.Context(), start, nil), "must be a struct")
	refused(parquet.Sink[tree]("out").Recover(t.Context(), start, nil), "holds itself")
	refused(parquet.Sink[one[chan int]]("out").Recover(t.Context(), start, nil), "field V")
	refused(parquet.Sink[one[*[]int]]("out").Recover(t.Context(), start, nil), "nil in two ways")
	refused(parquet.Sink[struct{ ID, Id int }]("out").Recover(t.Context(), start, nil), "two fields")
	refused(parquet.Sink[struct {
		N int `parquet:",millis"`
	}]("out").Recover(t.Context(), start, nil), "does not apply")
	refused(parquet.Sink[struct {
		N int `parquet:",snappy"`
	}]("out").Recover(t.Context(), start, nil), `"snappy" is none of`)
	_, err := parquet.Read[one[int]]("in").Column("W", "w").Splits(t.Context(), nil)
	refused(err, "does not have")
}

func TestRecordThatDoesNotFitIsRefusedAlone(t *testing.T) {
	t.Parallel()
	type row struct {
		Names []string
		Price decimal.Decimal `parquet:",decimal(4,2)"`
		At    *time.Time      `parquet:",nanos"`
	}
	good, dir := row{Names: []string{"a"}, Price: decimal.New(9999, -2)}, t.TempDir()
	refused := write(t, parquet.Sink[row](dir), good,
		row{Names: []string{"a", "\xff"}}, row{Price: decimal.New(100, 0)}, row{Price: decimal.New(1, -3)}, row{Price: decimal.New(1, math.MaxInt32)}, row{At: new(time.Time)}, good)
	testutil.Equal(t, len(refused), 5)
	for i, want := range []string{`"Names": it is not valid UTF-8`, "100 does not fit", "0.001 does not fit", "exponent", `"At"`} {
		testutil.ErrorContains(t, refused[i], want)
	}
	same(t, mustRead(t, parquet.Read[row](dir)), []row{good, good})
}

func TestSpoolOutlastsAChangeOfTheStruct(t *testing.T) {
	t.Parallel()
	type (
		before struct{ Name string }
		after  struct {
			Age  *int
			Name string
		}
	)
	dir, start := t.TempDir(), weir.Start{Job: "job", Sink: "sink", Lineage: "x", Epoch: 1}
	w := testutil.Must(parquet.Sink[before](dir).Open(t.Context(), start, 0))
	must(t, w.Write(before{"Ada"}))
	id := weir.TxnID{Lineage: "x", Checkpoint: checkpoint.ID{Epoch: 1, Seq: 1}}
	txn, _, err := w.Prepare(id, false)
	must(t, errors.Join(err, w.Close()))

	start.Epoch, start.Resumed = 2, id.Checkpoint
	pending := []weir.Txn[file.Txn]{{ID: id, Value: txn}}
	testutil.ErrorContains(t, file.CSVSink[after](dir).Recover(t.Context(), start, pending), "with a sink of that format")
	must(t, parquet.Sink[after](dir).Recover(t.Context(), start, pending))
	same(t, mustRead(t, parquet.Read[after](dir)), []after{{nil, "Ada"}})
}

func TestFollowingWaitsForAWholeFileAndReadsItOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first, second := testutil.Must(os.ReadFile(written(t, one[int]{1}))), testutil.Must(os.ReadFile(written(t, one[int]{2})))
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		out := weirtest.NewOutput[one[int]]("out")
		h.Start(func(job *weir.Job) { out.Collect(weir.From(job, "in", parquet.Read[one[int]](dir).Follow())) })
		modified := time.Now()
		expect := func(content []byte, want ...one[int]) {
			t.Helper()
			path := filepath.Join(dir, "a.parquet")
			modified = modified.Add(time.Second)
			must(t, errors.Join(os.WriteFile(path, content, 0o666), os.Chtimes(path, modified, modified)))
			h.Advance(5 * time.Second)
			h.Checkpoint()
			testutil.Equal(t, out.Take(), want)
		}
		expect(nil)
		expect(first[:len(first)-3])
		expect(first, one[int]{1})
		expect(first)
		h.Crash()
		h.Restore()
		expect(first)
		expect(second, one[int]{2})

		// With another file there, the folder does not look like a mount that is away.
		must(t, errors.Join(os.WriteFile(filepath.Join(dir, "b.parquet"), nil, 0o666), os.Remove(filepath.Join(dir, "a.parquet"))))
		h.Advance(30 * time.Second)
		expect(second)
	})
}

func TestRenamedFileIsNotReadAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	rename := func(from, to string) { must(t, os.Rename(filepath.Join(dir, from), filepath.Join(dir, to))) }
	first, second := written(t, one[string]{"a"}), written(t, one[string]{"a"})
	third := written(t, one[string]{"b"})
	must(t, os.Chtimes(second, time.Time{}, time.Unix(1, 0)))
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		out := weirtest.NewOutput[one[string]]("out")
		h.Start(func(job *weir.Job) { out.Collect(weir.From(job, "in", parquet.Read[one[string]](dir).Follow())) })
		expect := func(want ...one[string]) {
			t.Helper()
			h.Advance(2 * time.Second)
			h.Checkpoint()
			testutil.Equal(t, out.Take(), want)
		}
		must(t, os.Rename(first, filepath.Join(dir, "a")))
		expect(one[string]{"a"})
		rename("a", "b")
		expect()

		h.Advance(2 * time.Minute)
		h.Checkpoint()
		h.Crash()
		rename("b", "c")
		h.Restore()
		expect()

		must(t, os.Chtimes(filepath.Join(dir, "c"), time.Time{}, time.Unix(2, 0)))
		expect()
		rename("c", "d")
		expect()

		// Another file is new, though it has the same rows.
		must(t, errors.Join(os.Remove(filepath.Join(dir, "d")), os.Rename(second, filepath.Join(dir, "e"))))
		expect(one[string]{"a"})

		// Strings have no statistics, so this one has the same footer.
		must(t, os.Rename(third, filepath.Join(dir, "e")))
		expect(one[string]{"b"})

		// In another partition, the same file stands for other rows.
		must(t, os.Mkdir(filepath.Join(dir, "city=Oslo"), 0o777))
		rename("e", "city=Oslo/e")
		expect(one[string]{"b"})
	})
}

func TestOnlyTheLatestOfTheFilesThatHaveGoneAreRemembered(t *testing.T) {
	t.Parallel()
	dir, away := t.TempDir(), t.TempDir()
	content := testutil.Must(os.ReadFile(written(t, one[string]{"a"})))
	names := make([]string, 1002)
	for i := range names {
		names[i] = fmt.Sprintf("%04d", i)
		must(t, os.WriteFile(filepath.Join(dir, names[i]), content, 0o666))
		must(t, os.Chtimes(filepath.Join(dir, names[i]), time.Time{}, time.Unix(int64(i), 0)))
	}
	move := func(from, to string, names ...string) {
		for _, name := range names {
			must(t, os.Rename(filepath.Join(from, name), filepath.Join(to, name)))
		}
	}
	weirtest.Run(t, weir.Config{}, func(t *testing.T, h *weirtest.Harness) {
		out := weirtest.NewOutput[one[string]]("out")
		h.Start(func(job *weir.Job) { out.Collect(weir.From(job, "in", parquet.Read[one[string]](dir).Follow())) })
		rowsAfter := func(d time.Duration) int {
			h.Advance(d)
			h.Checkpoint()
			return len(out.Take())
		}
		testutil.Equal(t, rowsAfter(2*time.Second), len(names))
		move(dir, away, names[1000])
		testutil.Equal(t, rowsAfter(2*time.Second), 0)
		move(dir, away, names[:1000]...)
		testutil.Equal(t, rowsAfter(70*time.Second), 0)
		move(away, dir, names[:1000]...)
		testutil.Equal(t, rowsAfter(2*time.Second), 0)
		move(away, dir, names[1000])
		testutil.Equal(t, rowsAfter(2*time.Second), 1)
	})
}

func TestToTakesOptions(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	job := weir.NewJob("write", weir.Config{Storage: storage.Memory()})
	rows := weir.From(job, "in", weirtest.Records([]one[string]{{"a"}, {"b"}}))
	parquet.To(rows, "out", dir).PartitionBy("key", func(r one[string]) string { return r.V })
	must(t, job.Run(t.Context()))
	same(t, mustRead(t, parquet.Read[one[string]](filepath.Join(dir, "key=b"))), []one[string]{{"b"}})
}

func TestOrderByLetsTimeGoOnDuringTheRead(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	hour := func(n int) time.Time { return time.Unix(int64(n)*3600, 0).UTC() }
	for n := 1; n <= 5; n++ {
		// The names are in the reverse order of the times.
		must(t, os.Rename(written(t, one[time.Time]{hour(n)}, one[time.Time]{hour(n).Add(time.Minute)}), filepath.Join(dir, fmt.Sprint(9-n, ".parquet"))))
	}
	job := weir.NewJob("read", weir.Config{Storage: storage.Memory(), Parallelism: 1})
	rows := weir.From(job, "in", parquet.Read[one[time.Time]](dir).OrderBy("V")).EventTime(func(r one[time.Time]) time.Time { return r.V }, time.Minute)
	behind := weirtest.NewOutput[time.Duration]("behind")
	behind.Collect(weir.Process(weir.KeyBy(rows, func(one[time.Time]) int { return 0 }), "lag", func(*weir.Setup[int, time.Duration]) lag { return lag{} }))
	must(t, job.Run(t.Context()))
	testutil.Equal(t, len(behind.Committed()), 10)
	for _, d := range behind.Committed()[1:] {
		if d <= 0 || d > 2*time.Hour {
			t.Errorf("the watermark is %v behind a row", d)
		}
	}
}

type lag struct{}

// counting notes the most readers that a source has had open.
type counting struct {
	*parquet.Source[one[time.Time]]
	open, most atomic.Int64
}

type countedReader struct {
	weir.Reader[one[time.Time], parquet.Position]
	open *atomic.Int64
}

func (c *counting) Open(ctx context.Context, split weir.Split[parquet.Position], wake func()) (weir.Reader[one[time.Time], parquet.Position], error) {
	c.most.Store(max(c.most.Load(), c.open.Add(1)))
	r, err := c.Source.Open(ctx, split, wake)
	return countedReader{r, &c.open}, err
}

func (r countedReader) Close() error {
	r.open.Add(-1)
	return r.Reader.Close()
}

func TestAlignedTaskDoesNotCollectTheRowGroupsThatAreAhead(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var rows []one[time.Time]
	for n := range 2000 {
		rows = append(rows, one[time.Time]{time.Unix(int64(n)*60, 0)})
	}
	write(t, parquet.Sink[one[time.Time]](dir).PartitionByTime("hour", time.Hour, func(r one[time.Time]) time.Time { return r.V }), rows...)
	synctest.Test(t, func(t *testing.T) {
		source := &counting{Source: parquet.Read[one[time.Time]](dir).OrderBy("V")}
		job := weir.NewJob("read", weir.Config{Storage: storage.Memory(), Parallelism: 2})
		out := weirtest.NewOutput[one[time.Time]]("out")
		out.Collect(weir.From(job, "in", source).EventTime(func(r one[time.Time]) time.Time { return r.V }, 0).Align(time.Minute).RateLimit(100))
		must(t, job.Run(t.Context()))
		testutil.Equal(t, len(out.Committed()), len(rows))
		if most := source.most.Load(); most > 4 {
			t.Errorf("%d row groups were open at once", most)
		}
	})
}

func (lag) Process(c *weir.Context[int, time.Duration], r one[time.Time]) error {
	c.Emit(r.V.Sub(c.Watermark()))
	return nil
}

func TestContracts(t *testing.T) {
	t.Parallel()
	type row struct {
		N      int
		Copies []int
	}
	record := func(n int) row { return row{n, make([]int, n%3)} }
	t.Run("source", weirtest.SourceContract[row, parquet.Position]{
		Over: func(t *testing.T, numbers []int) func() weir.Source[row, parquet.Position] {
			dir := t.TempDir()
			for part := range 3 {
				var rows []row
				for i := part; i < len(numbers); i += 3 {
					rows = append(rows, record(numbers[i]))
				}
				if len(rows) > 0 {
					must(t, os.Rename(written(t, rows...), filepath.Join(dir, fmt.Sprint(part))))
				}
			}
			return func() weir.Source[row, parquet.Position] { return parquet.Read[row](dir) }
		},
		Number: func(r row) int { return r.N },
	}.Run)
}
