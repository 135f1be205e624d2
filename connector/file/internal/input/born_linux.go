package input

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// reusesInodes says that a new file often gets the number of one that was just deleted.
const reusesInodes = true

func bornAt(file *os.File) int64 {
	var stat unix.Statx_t
	err := unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat)
	if err != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).UnixNano()
}
