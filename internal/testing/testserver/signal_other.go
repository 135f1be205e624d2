//go:build !linux

package testserver

import (
	"errors"
	"os"
	"os/exec"
)

// Only Linux can tie a process to its parent's life.
func dieWithParent(*exec.Cmd) {}

func freeze(*os.Process) error { return errors.ErrUnsupported }

func thaw(*os.Process) error { return errors.ErrUnsupported }
