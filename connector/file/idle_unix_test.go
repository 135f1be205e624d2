//go:build unix

package file_test

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/file"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkIdleFiles reports the share of a core that a job takes to follow 10,000 files
// which it has read. Each iteration is a second.
func BenchmarkIdleFiles(b *testing.B) {
	const files = 10_000
	in := b.TempDir()
	for i := range files {
		if err := put(filepath.Join(in, fmt.Sprintf("%d.log", i)), "line\n"); err != nil {
			b.Fatal(err)
		}
	}
	var unread sync.WaitGroup
	unread.Add(files)
	job := weir.NewJob("idle", weir.Config{CheckpointDir: b.TempDir(), Parallelism: 2, Logger: slog.New(slog.DiscardHandler)})
	weir.To(weir.From(job, "in", file.Lines(in).Follow()), "out", weir.CommitFunc(func(_ context.Context, _ weir.TxnID, lines []string) error {
		unread.Add(-len(lines))
		return nil
	}))
	handle, err := job.Start(b.Context())
	if err != nil {
		b.Fatal(err)
	}
	unread.Wait()
	// Files are looked at less often the longer they have been quiet, up to this time.
	time.Sleep(10 * time.Second)

	before := cpuTime(b)
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(100*float64(cpuTime(b)-before)/float64(b.Elapsed()), "%core")
	if err := handle.Stop(); err != nil {
		b.Fatal(err)
	}
}
