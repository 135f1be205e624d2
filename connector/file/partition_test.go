package file_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/weirtest"
)

type sale struct {
	Shop string    `json:"shop"`
	At   time.Time `json:"at"`
}

func saleShop(s sale) string    { return s.Shop }
func saleTime(s sale) time.Time { return s.At }

// visibleIn returns the files of a folder that are in sight, with "part" for the name of each part.
func visibleIn(dir string) (names []string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() && name[0] != '.' {
			if folder, _, isPart := strings.Cut(name, "/part-"); isPart {
				name = folder + "/part"
			}
			names = append(names, name)
		}
		return nil
	})
	return names
}

func tryToRead[T any](t *testing.T, source *file.Source[T]) ([]T, error) {
	job := weir.NewJob("read", weir.Config{CheckpointDir: t.TempDir(), Parallelism: 1})
	out := weirtest.NewOutput[T]("out")
	out.Collect(weir.From(job, "in", source))
	err := job.Run(t.Context())
	return out.Committed(), err
}

func TestPartitionValuesStayInTheFolderAndComeBack(t *testing.T) {
	type row struct{ N int }
	type withShop struct {
		N    int
		Shop string
	}
	shops := []string{"plain", "..", "../../x", "/etc", `a\b`, "a b+c", "50%", "%2F", "a=b", "", "__HIVE_DEFAULT_PARTITION__", "Zürich", "a\x00\n", "*?[", strings.Repeat("x", 250), "\xff", strings.Repeat("/", 100)}
	var rows []row
	var want []withShop
	for n, shop := range shops {
		rows = append(rows, row{n})
		want = append(want, withShop{n, shop})
	}
	parent := t.TempDir()
	dir := filepath.Join(parent, "out")
	job := weir.NewJob("write", weir.Config{CheckpointDir: t.TempDir()})
	sink := file.CSVSink[row](dir).PartitionBy("shop", func(r row) string { return shops[r.N] })
	bad := weirtest.NewOutput[weir.DeadLetter[string]]("bad")
	bad.Collect(weir.To(weir.From(job, "in", weirtest.Records(rows)), "out", sink).DeadLetters())
	testutil.NoError(t, job.Run(t.Context()))

	testutil.Equal(t, len(bad.Committed()), 2)
	names := visibleIn(parent)
	testutil.Equal(t, len(names), len(shops)-2+2) // The sink's ledger and lock are among them.
	for _, name := range []string{"out/shop=..%2F..%2Fx/part", "out/shop=a%20b%2Bc/part", "out/shop=Zürich/part", "out/shop=__HIVE_DEFAULT_PARTITION__/part"} {
		if !slices.Contains(names, name) {
			t.Errorf("%s is not among %q", name, names)
		}
	}
	got, err := tryToRead(t, file.CSV[withShop](dir))
	testutil.NoError(t, err)
	slices.SortFunc(got, func(a, b withShop) int { return a.N - b.N })
	testutil.Equal(t, got, want[:len(want)-2])
}

func TestDayIsMarkedAfterTheWatermarkAndLateRowsJoinIt(t *testing.T) {
	dir := t.TempDir()
	weirtest.Run(t, weir.Config{Parallelism: 2}, func(t *testing.T, h *weirtest.Harness) {
		at := func(day, hour int) time.Time { return time.Date(2024, 1, day, hour, 0, 0, 0, time.UTC) }
		in := weirtest.NewInput[sale](h, "sales")
		first, second := in.Split, in.AddSplit()
		h.Start(func(job *weir.Job) {
			sink := file.JSONLinesSink[sale](dir).PartitionByTime("day", 24*time.Hour, saleTime).PartitionBy("shop", saleShop)
			weir.To(in.Stream(job).EventTime(saleTime, time.Hour), "out", sink)
		})
		first.Send(sale{"a", at(1, 5)}, sale{"a", at(2, 5)})
		second.Send(sale{"b", at(1, 23)})
		h.Checkpoint()
		before := []string{"day=2024-01-01/shop=a/part", "day=2024-01-01/shop=b/part", "day=2024-01-02/shop=a/part"}
		testutil.Equal(t, visibleIn(dir), before)

		second.Send(sale{"b", at(2, 2)})
		h.Checkpoint()
		testutil.Equal(t, visibleIn(dir), slices.Concat([]string{"day=2024-01-01/_SUCCESS"}, before, []string{"day=2024-01-02/shop=b/part"}))

		h.Crash()
		h.Restore()
		first.Send(sale{"late", at(1, 9)})
		h.End()
		testutil.Equal(t, visibleIn(dir), []string{
			"day=2024-01-01/_SUCCESS", "day=2024-01-01/shop=a/part", "day=2024-01-01/shop=b/part", "day=2024-01-01/shop=late/part",
			"day=2024-01-02/_SUCCESS", "day=2024-01-02/shop=a/part", "day=2024-01-02/shop=b/part",
		})
	})
}

func TestFoldersOfPeriods(t *testing.T) {
	at := time.Date(1969, 12, 31, 23, 47, 5, 0, time.UTC).In(time.FixedZone("", 3600))
	for length, want := range map[time.Duration]string{24 * time.Hour: "1969-12-31", 6 * time.Hour: "1969-12-31T18%3A00", 15 * time.Minute: "1969-12-31T23%3A45"} {
		dir := t.TempDir()
		job := weir.NewJob("write", weir.Config{CheckpointDir: t.TempDir()})
		weir.To(weir.From(job, "in", weirtest.Records([]sale{{At: at}})), "out", file.CSVSink[sale](dir).PartitionByTime("t", length, saleTime))
		testutil.NoError(t, job.Run(t.Context()))
		testutil.Equal(t, visibleIn(dir), []string{"t=" + want + "/_SUCCESS", "t=" + want + "/part"})
		periods, err := tryToRead(t, file.CSV[struct{ T time.Time }](dir))
		testutil.NoError(t, err)
		testutil.Equal(t, periods[0].T, at.Truncate(length))
	}
}

func TestBadPartitionsAreRefused(t *testing.T) {
	sink := func() *file.Sink[sale] { return file.CSVSink[sale](t.TempDir()) }
	for want, s := range map[string]*file.Sink[sale]{
		"must be a letter":     sink().PartitionBy("../shop", saleShop),
		"two partitions":       sink().PartitionBy("shop", saleShop).PartitionBy("Shop", saleShop),
		"is nil":               sink().PartitionBy("shop", nil),
		"divide a day":         sink().PartitionByTime("week", 7*24*time.Hour, saleTime),
		"only once":            sink().PartitionByTime("day", 24*time.Hour, saleTime).PartitionByTime("hour", time.Hour, saleTime),
		`"s3" is not linked`:   file.CSVSink[sale]("s3://bucket/out"),
		"must not hold a user": file.CSVSink[sale]("s3://me:secret@bucket/out").RollSize(0),
	} {
		err := s.Recover(t.Context(), weir.Start{Lineage: "x"}, nil)
		testutil.ErrorContains(t, err, want)
		if strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("the error shows the password: %v", err)
		}
	}
}

func TestThousandsOfOpenPartitionsTakeLittle(t *testing.T) {
	const partitions, rounds = 5000, 40
	sink := file.LinesSink(t.TempDir()).RollAge(time.Hour).PartitionBy("key", func(line string) string { return line[:4] })
	w, err := sink.Open(t.Context(), weir.Start{Lineage: "x", Epoch: 1}, 0)
	testutil.NoError(t, err)
	usage := func() (heap int64, descriptors int) {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		open, _ := os.ReadDir("/proc/self/fd") // Other systems have only the heap checked.
		return int64(stats.HeapAlloc), len(open)
	}
	heap, descriptors := usage()
	padding := strings.Repeat("x", 400)
	for round := range rounds {
		for key := range partitions {
			testutil.NoError(t, w.Write(fmt.Sprintf("%04d%s", key, padding)))
		}
		if round%10 == 0 {
			txn, _, err := w.Prepare(weir.TxnID{}, false)
			testutil.NoError(t, err)
			testutil.Equal(t, len(txn.Parts), partitions)
		}
	}
	if heapNow, descriptorsNow := usage(); heapNow-heap > 32<<20 || descriptorsNow-descriptors > 4 {
		t.Errorf("80 MB of records take %d bytes and %d descriptors", heapNow-heap, descriptorsNow-descriptors)
	}
	testutil.NoError(t, w.Close())
}

func TestSourcesTakeColumnsFromFoldersAndSkipPartitions(t *testing.T) {
	type row struct {
		N    int       `json:"n"`
		Day  time.Time `json:"day"`
		Shop *int      `json:"shop"`
	}
	day := func(n int) time.Time { return time.Date(2024, 1, n, 0, 0, 0, 0, time.UTC) }
	rows := func(dir string) *file.Source[row] {
		return file.Rows(dir, []string{"n", "day", "shop"}, func(r file.Row) (row, error) {
			if r.IsEmpty(2) {
				return row{int(r.Int(0)), r.Time(1), nil}, nil
			}
			return row{int(r.Int(0)), r.Time(1), new(int(r.Int(2)))}, nil
		})
	}
	for name, c := range map[string]struct {
		file, plain, own string
		source           func(string) *file.Source[row]
	}{
		"CSV":       {"a.csv", "n\n1\n", "n,shop\n2,9\n", file.CSV[row]},
		"JSON":      {"a.jsonl", `{"n":1}`, `{"n":2,"shop":9}`, file.JSONLines[row]},
		"CSV rows":  {"a.csv", "n\n1\n", "n,shop\n2,9\n", rows},
		"JSON rows": {"a.jsonl", `{"n":1}`, `{"n":2,"shop":9}`, rows},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			write := func(folder, text string) {
				testutil.NoError(t, os.MkdirAll(filepath.Join(dir, folder), 0o777))
				testutil.NoError(t, os.WriteFile(filepath.Join(dir, folder, c.file), []byte(text), 0o666))
			}
			write("day=2024-01-01/shop=7", "\x00 unreadable")
			write("day=2024-01-02/shop=7", c.plain)
			write("day=2024-01-02/shop=8", c.own)
			write("day=2024-01-03/shop=__HIVE_DEFAULT_PARTITION__", c.plain)
			since := func(day string) bool { return day >= "2024-01-02" }
			got, err := tryToRead(t, c.source(dir).Where("day", since))
			testutil.NoError(t, err)
			testutil.Equal(t, got, []row{{1, day(2), new(7)}, {2, day(2), new(9)}, {1, day(3), nil}})

			_, err = tryToRead(t, c.source(dir).Where("date", since))
			testutil.ErrorContains(t, err, `the partition "date"`, "below no folder date=VALUE")
		})
	}
}

func TestFolderThatDoesNotFitItsJSONFieldMakesABadRow(t *testing.T) {
	type row struct {
		Day  int
		Paid bool
	}
	read := func(folder, text string) ([]row, error) {
		dir := filepath.Join(t.TempDir(), folder)
		check(t, os.MkdirAll(dir, 0o777), put(filepath.Join(dir, "a.jsonl"), text))
		return tryReadAll(t, file.JSONLines[row](dir))
	}
	_, err := read("day=abc", "{}")
	testutil.ErrorContains(t, err, "line 1", `column "day": value "abc"`)
	testutil.Equal(t, testutil.Must(read("day=abc/other=x", `{"DAY":3}`)), []row{{Day: 3}})
	testutil.Equal(t, testutil.Must(read("day=abc/day=0/paid=true", "{}")), []row{{Paid: true}})
	testutil.Equal(t, testutil.Must(read("day=__HIVE_DEFAULT_PARTITION__", "{}")), []row{{}})
}
