package input

// A FileID tells a file from the others of its file system, under any name. It lacks
// the device's number, which changes from one mount or host to the next. So it only
// ever picks among files that hold the right bytes.
type FileID struct {
	// Inode is zero if the file system has none to give.
	Inode uint64
	// Born is the time of creation in Unix nanoseconds, or zero if that is unknown.
	// Linux gives a deleted file's inode to the very next file.
	Born int64
}

func (a FileID) is(b FileID) bool {
	return a.Inode != 0 && a.Inode == b.Inode && (a.Born == b.Born || a.Born == 0 || b.Born == 0)
}
