//go:build !((linux || darwin) && (amd64 || arm64))

package hashstore

import (
	"errors"
	"os"
)

// canMap is false, so segments are read through their files.
const canMap = false

func mapFile(*os.File, int64) ([]byte, error) { return nil, errors.ErrUnsupported }
func adviseWillNeed([]byte)                   {}
func diskReads() int64                        { return 0 }
func unmap([]byte) error                      { return errors.ErrUnsupported }
