package lake

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"testing"

	library "github.com/parquet-go/parquet-go"

	"github.com/weir/weir"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/connector/file"
	"github.com/weir/weir/connector/parquet"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testutil"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/weirtest"
)

func TestFilesOnS3(t *testing.T) {
	t.Parallel()
	server := testserver.StartMinIO(t)
	for name, test := range map[string]func(*testing.T, bucket){
		"staging":                 staging,
		"text sources":            textSources,
		"following":               following,
		"a replaced object":       replacedObject,
		"the contract of sources": sourceContract,
		"the contract of sinks":   sinkContract,
		"a large Parquet file":    largeParquetFile,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newBucket(t, server))
		})
	}
}

func (b bucket) context() context.Context {
	return storage.WithSchemes(b.t.Context(), []storage.Scheme{b.scheme})
}

func staging(t *testing.T, b bucket) {
	ctx := b.context()
	s := testutil.Must(storage.OpenBucket(ctx, b.url+"/out"))
	stage := func(name, content string) string {
		b.put("out/from "+content, content)
		return testutil.Must(s.Stage(ctx, name, "from "+content))
	}
	const name = "day=a%20b+c/part"
	first, second, longer := stage(name, "first"), stage(name, "second"), stage(name+"2", "longer")
	testutil.Equal(t, b.keys("out/day"), nil)
	testutil.Equal(t, testutil.Must(s.IsStaged(ctx, name, first)), true)
	must(t, s.Publish(ctx, name, first))
	must(t, s.Publish(ctx, name, first))
	testutil.Equal(t, testutil.Must(s.IsStaged(ctx, name, first)), false)
	if err := s.Publish(ctx, name, second); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second upload gets %v", err)
	}
	testutil.Equal(t, string(b.get("out/"+name)), "first")

	must(t, s.Abandon(ctx, name))
	testutil.Equal(t, testutil.Must(s.IsStaged(ctx, name, second)), false)
	testutil.Equal(t, testutil.Must(s.IsStaged(ctx, name+"2", longer)), true)
	must(t, s.Abandon(ctx, name+"2"))
	testutil.ErrorContains(t, s.Publish(ctx, name+"2", longer), "NoSuchUpload")
	if _, err := s.Stage(ctx, "failed", "missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing source gets %v", err)
	}
	b.expectNoLeftovers("out")
}

type numbered struct {
	N   int    `json:"n"`
	Day string `json:"day,omitempty" parquet:",optional"`
}

func numbers[P any](b bucket, source weir.Source[numbered, P]) (got []string, _ error) {
	job := weir.NewJob("read", b.config())
	out := weirtest.NewOutput[numbered]("out")
	out.Collect(weir.From(job, "in", source))
	err := job.Run(b.t.Context())
	for _, r := range out.Committed() {
		got = append(got, fmt.Sprint(r.N, r.Day))
	}
	return testutil.Sorted(got), err
}

func textSources(t *testing.T, b bucket) {
	var zipped bytes.Buffer
	z := gzip.NewWriter(&zipped)
	_, err := io.WriteString(z, "n\n3\n")
	must(t, errors.Join(err, z.Close()))
	b.put("in/day=mon/a b+c.csv", "\ufeffn\r\n1\r\n2")
	b.put("in/day=tue/b.csv.gz", zipped.String())
	b.put("in/day=tue/empty.csv", "")
	for _, key := range []string{"in/", "in/_SUCCESS"} {
		b.put(key, "")
	}
	for _, key := range []string{"in/.hidden.csv", "in/_temporary/c.csv", "in/out/.weir/ledger/1", "in/out/part-1.csv", "in/state/.lock", "in/state/epochs/1", "in/state/data/x", "inner/d.csv"} {
		b.put(key, "no such column\nx\n")
	}
	for path, want := range map[string][]string{
		"/in": {"1mon", "2mon", "3tue"}, "/in/": {"1mon", "2mon", "3tue"}, "/in/**/*.csv*": {"1mon", "2mon", "3tue"},
		"/in/day=[m]*/*": {"1mon", "2mon"}, "/in/day=tue/b.csv.gz": {"3tue"},
	} {
		got, err := numbers(b, file.CSV[numbered](b.url+path))
		must(t, err)
		testutil.Equal(t, got, want)
	}
	got, err := numbers(b, file.CSV[numbered](b.url+"/in").Where("day", func(day string) bool { return day == "tue" }))
	must(t, err)
	testutil.Equal(t, got, []string{"3tue"})
	_, err = numbers(b, file.CSV[numbered](b.url+"/missing"))
	testutil.ErrorContains(t, err, b.url+"/missing", "no file to read")
	_, err = numbers(b, file.CSV[numbered](b.url+"/inner"))
	testutil.ErrorContains(t, err, b.url+"/inner/d.csv", `no column "N"`)
}

func following(t *testing.T, b bucket) {
	job := weir.NewJob("follow", b.config())
	out := weirtest.NewOutput[numbered]("out")
	out.Collect(weir.From(job, "in", file.JSONLines[numbered](b.url+"/in").Follow()))
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- job.Run(ctx) }()
	defer func() {
		stop()
		<-ended
	}()
	expect := func(want ...numbered) {
		testserver.Eventually(t, "the rows", func() bool { return len(out.Committed()) >= len(want) })
		testutil.Equal(t, out.Committed(), want)
	}
	b.put("in/b.jsonl", `{"n":1}`)
	expect(numbered{N: 1})
	// It comes first by its name, and is read all the same.
	b.put("in/a.jsonl", `{"n":2}`)
	expect(numbered{N: 1}, numbered{N: 2})
	b.put("in/b.jsonl", `{"n":3}`)
	expect(numbered{N: 1}, numbered{N: 2}, numbered{N: 3})
}

func replacedObject(t *testing.T, b bucket) {
	b.put("in/a.csv", "n,day\n1,mon\n")
	source := file.CSV[numbered](b.url + "/in")
	known := testutil.Must(source.Splits(b.context(), nil)).Splits
	b.put("in/a.csv", "n,day\n2,mon\n")
	_, err := source.Splits(b.context(), known)
	testutil.ErrorContains(t, err, "in/a.csv", "replaced")
	_, err = source.Open(b.context(), known[0], nil)
	testutil.ErrorContains(t, err, "in/a.csv", "replaced")
	_, err = file.CSV[numbered](t.TempDir()).Splits(b.context(), known)
	testutil.ErrorContains(t, err, "give it a new name")
}

func sourceContract(t *testing.T, b bucket) {
	weirtest.SourceContract[numbered, file.Position]{
		Schemes: []storage.Scheme{b.scheme},
		Over: func(_ *testing.T, numbers []int) func() weir.Source[numbered, file.Position] {
			folder, texts := fmt.Sprint(rand.Uint64()), []string{"n,day\n", "n,day\n"}
			for i, n := range numbers {
				texts[i%len(texts)] += fmt.Sprintf("%d,\"a\nb\"\n", n)
			}
			for i, text := range texts {
				b.put(fmt.Sprint(folder, "/", i), text)
			}
			return func() weir.Source[numbered, file.Position] {
				return file.CSV[numbered](b.url + "/" + folder).SplitSize(int64(len(texts[0])/3 + 1))
			}
		},
		Number: func(r numbered) int { return r.N },
	}.Run(t)
}

// The contract wants output at each commit, so files are not kept open here. The storm has those.
func sinkContract(t *testing.T, b bucket) {
	weirtest.SinkContract[numbered, file.Txn]{
		Schemes: []storage.Scheme{b.scheme},
		Into: func(*testing.T) (func() weir.Sink[numbered, file.Txn], func() []int) {
			folder := fmt.Sprint(rand.Uint64())
			newSink := func() weir.Sink[numbered, file.Txn] { return parquet.Sink[numbered](b.url + "/" + folder).RollAge(0) }
			return newSink, func() (numbers []int) {
				for _, key := range b.visible(folder + "/") {
					content := b.get(key)
					for _, r := range testutil.Must(library.Read[struct{ N int }](bytes.NewReader(content), int64(len(content)))) {
						numbers = append(numbers, r.N)
					}
				}
				return numbers
			}
		},
		Record: func(n int) numbered { return numbered{N: n} },
	}.Run(t)
}

// With its defaults, the sink makes one object of all checkpoints, in several parts, and the checkpoints
// hold none of its records.
func largeParquetFile(t *testing.T, b bucket) {
	type row struct {
		N     int
		Noise []byte
	}
	const checkpoints, rowsEach = 5, 1000
	ctx, start := b.context(), weir.Start{Job: "job", Sink: "sink", Lineage: "x", Epoch: 1}
	sink, noise := parquet.Sink[row](b.url+"/out"), rand.NewChaCha8([32]byte{})
	w := testutil.Must(sink.Open(ctx, start, 0))
	var pending []weir.Txn[file.Txn]
	for c := range checkpoints {
		for n := range rowsEach {
			r := row{c*rowsEach + n, make([]byte, 2500)}
			_, _ = noise.Read(r.Noise)
			must(t, w.Write(r))
		}
		start.Resumed = checkpoint.ID{Epoch: 1, Seq: uint64(c + 1)}
		id := weir.TxnID{Lineage: "x", Checkpoint: start.Resumed}
		txn, _, err := w.Prepare(id, false)
		must(t, err)
		if size := len(testutil.Must(json.Marshal(txn))); size > 2000 {
			t.Fatalf("a transaction has %d bytes", size)
		}
		pending = []weir.Txn[file.Txn]{{ID: id, Value: txn}}
		must(t, sink.Commit(ctx, pending))
	}
	must(t, errors.Join(w.Write(row{N: -1}), w.Close()))
	testutil.Equal(t, b.visible(""), nil)

	start.Epoch++
	must(t, sink.Recover(ctx, start, pending))
	testutil.Equal(t, len(b.visible("")), 1)
	b.expectNoLeftovers("out")
	job := weir.NewJob("read", b.config())
	out := weirtest.NewOutput[row]("out")
	out.Collect(weir.From(job, "in", parquet.Read[row](b.url+"/out")))
	must(t, job.Run(t.Context()))
	testutil.Equal(t, len(out.Committed()), checkpoints*rowsEach)
	noise, want := rand.NewChaCha8([32]byte{}), make([]byte, 2500)
	for n, r := range out.Committed() {
		if _, _ = noise.Read(want); r.N != n || !bytes.Equal(r.Noise, want) {
			t.Fatalf("row %d differs", n)
		}
	}
}
