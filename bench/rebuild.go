package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// rebuild measures the CPU seconds of go build after a one-line edit, for some of the examples. Its
// size is the number of edits, of which it reports the median.
func rebuild(s settings) (any, error) {
	root, err := moduleDir()
	if err != nil {
		return nil, err
	}
	return inTempDir(func(dir string) (any, error) {
		cpu := map[string]float64{}
		for _, example := range []string{"fraud", "liveview", "orders", "sessions"} {
			var builds []float64
			for range s.size + 1 {
				took, err := buildEdited(filepath.Join(root, "examples", example), dir)
				if err != nil {
					return nil, err
				}
				builds = append(builds, seconds(took))
			}
			// The first build may have had to compile the imports too.
			cpu[example] = median(builds[1:])
		}
		return map[string]any{"workload": s.name, "cpu_seconds": cpu}, nil
	})
}

// buildEdited builds a program with a line added that no earlier build has had. The edit is an
// overlay in the scratch folder, so the checkout stays as it is.
func buildEdited(program, scratch string) (cpu time.Duration, err error) {
	original, edited, overlay := filepath.Join(program, "main.go"), filepath.Join(scratch, "main.go"), filepath.Join(scratch, "overlay.json")
	source, err := os.ReadFile(original)
	if err != nil {
		return 0, err
	}
	if err := os.WriteFile(edited, fmt.Appendf(source, "var edited int64 = %d\n", time.Now().UnixNano()), 0o600); err != nil {
		return 0, err
	}
	replacements, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: edited}})
	if err != nil {
		return 0, err
	}
	if err := os.WriteFile(overlay, replacements, 0o600); err != nil {
		return 0, err
	}
	build := exec.Command("go", "build", "-C", program, "-overlay", overlay, "-o", filepath.Join(scratch, "program"))
	if _, err := output(build); err != nil {
		return 0, err
	}
	return build.ProcessState.UserTime() + build.ProcessState.SystemTime(), nil
}
