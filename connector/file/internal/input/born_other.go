//go:build !linux

package input

import "os"

// reusesInodes is false on APFS and NTFS, where a new file does not get the number
// of one that was just deleted. So no time of creation is needed to tell them apart.
const reusesInodes = false

func bornAt(*os.File) int64 { return 0 }
