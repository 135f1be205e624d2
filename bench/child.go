package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// launchedVariable tells a child process when it was launched.
const launchedVariable = "WEIR_BENCH_LAUNCHED"

const module = "github.com/weir/weir"

// output runs a command, whose complaints go to the user.
func output(cmd *exec.Cmd) ([]byte, error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", strings.Join(cmd.Args, " "), err)
	}
	return out, nil
}

// moduleDir returns the root of the checkout.
func moduleDir() (string, error) {
	dir, err := output(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module))
	return strings.TrimSpace(string(dir)), err
}

// launch runs a workload with either side's program. A zero size is the default.
func launch(program, name string, size int64, flags ...string) (r report, err error) {
	cmd := exec.Command(program, append([]string{name}, flags...)...)
	if size > 0 {
		cmd.Args = append(cmd.Args, strconv.FormatInt(size, 10))
	}
	cmd.Env = append(os.Environ(), launchedVariable+"="+time.Now().Format(time.RFC3339Nano))
	line, err := output(cmd)
	if err == nil {
		err = json.Unmarshal(line, &r)
	}
	return r, err
}

// child runs a workload in a new process, so that no run inherits another's heap.
func child(name string, size int64, flags ...string) (report, error) {
	self, err := os.Executable()
	if err != nil {
		return report{}, err
	}
	return launch(self, name, size, flags...)
}

// inChild runs the keyed workload that s describes.
func (s settings) inChild() (report, error) {
	return child(s.name, s.size, fmt.Sprint("-keys=", s.keys), fmt.Sprint("-interval=", s.interval), fmt.Sprint("-parallelism=", s.parallelism))
}

func family(s settings) (any, error) {
	line := map[string]any{"workload": s.name}
	for _, variant := range families[s.name] {
		var err error
		line[variant], err = child(s.name+"-"+variant, s.size)
		if err != nil {
			return nil, err
		}
	}
	return line, nil
}

// A side is one of two things that are compared.
type side func() (report, error)

// alternate runs two sides in turn, so that a drift in the machine's speed
// touches both, and makes sure that their output is the same.
func alternate(runs int, a, b side, each func(a, b report) error) error {
	for range runs {
		ra, err := a()
		if err != nil {
			return err
		}
		rb, err := b()
		if err != nil {
			return err
		}
		if ra.Events != rb.Events || ra.Rows != rb.Rows || ra.Checksum != rb.Checksum {
			return fmt.Errorf("%s: the results differ: %d events, %d rows and checksum %s against %d, %d and %s",
				ra.Workload, ra.Events, ra.Rows, ra.Checksum, rb.Events, rb.Rows, rb.Checksum)
		}
		if err := each(ra, rb); err != nil {
			return err
		}
	}
	return nil
}
