package input

import (
	"os"
	"syscall"
)

// inodeOf returns the file's index, which Windows gives only for an open file.
func inodeOf(path string, _ os.FileInfo) uint64 {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer func() { _ = file.Close() }() // never read or written
	var info syscall.ByHandleFileInformation
	if syscall.GetFileInformationByHandle(syscall.Handle(file.Fd()), &info) != nil {
		return 0
	}
	return uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow)
}
