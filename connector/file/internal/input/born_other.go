//go:build !linux

package input

import "os"

// bornAt is not needed on APFS and NTFS, where a new file does not get the number
// of one that was just deleted.
func bornAt(*os.File) int64 { return 0 }
