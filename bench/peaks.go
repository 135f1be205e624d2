package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir/weir"
)

// peaks are the most that a job on a backend on disk has been seen to hold.
type peaks struct {
	// Anonymous is resident memory without the pages of mapped files, which the kernel can take back.
	Anonymous int64 `json:"peak_anonymous_mib,omitzero"`
	// Scratch is the stores' files. Checkpoints link to them, and keep older ones too.
	Scratch int64 `json:"peak_scratch_mib,omitzero"`
}

// watchPeaks samples until the job has ended.
func watchPeaks(job *weir.Handle, scratch string) (p peaks) {
	memory, disk := time.Tick(20*time.Millisecond), time.Tick(500*time.Millisecond)
	for {
		select {
		case <-job.Done():
			return p
		case <-memory:
			p.Anonymous = max(p.Anonymous, processStatus("RssAnon")>>20)
		case <-disk:
			p.Scratch = max(p.Scratch, folderSize(scratch)>>20)
		}
	}
}

// processStatus returns a size from Linux's status of this process, or zero on other systems.
func processStatus(field string) int64 { return statusOf("self", field) }

// statusOf is processStatus for the process with the given id.
func statusOf(process, field string) int64 {
	status, _ := os.ReadFile("/proc/" + process + "/status")
	_, rest, _ := strings.Cut(string(status), field+":")
	var kib int64
	_, _ = fmt.Sscan(rest, &kib)
	return kib << 10
}

// folderSize skips the files that vanish while it looks.
func folderSize(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, d fs.DirEntry, err error) error {
		if err == nil {
			if info, err := d.Info(); err == nil && !d.IsDir() {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
