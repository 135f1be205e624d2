//go:build unix

package input

import (
	"os"
	"syscall"
)

func inodeOf(_ string, info os.FileInfo) uint64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Ino
	}
	return 0
}
