package snapshot

import "slices"

// Keyed is the keyed state of one subtask. It has one of three forms: a flat file of Entries, a
// backend's Files with such a file on top of them, or a Chain.
type Keyed struct {
	// Groups is the operator's max parallelism. The subtask has those from Start up to End.
	Groups     int
	Start, End int
	Floors     []Floor
	// Firing says that timers up to the floors may be left.
	Firing  bool `json:",omitempty"`
	Backend string
	Files   []File
	Entries *File
	// Layered says that Entries may replace or delete what the backend has saved.
	// Otherwise there are no Files, and each key occurs once.
	Layered bool
	// Chain has the files of incremental checkpoints, oldest first.
	Chain []Link `json:",omitempty"`
}

// A Link is one file of entries in a chain.
//
// Each key group has its image in one link: all its entries at that time, each key once. Later
// links hold the group's changes. What earlier links hold of it is obsolete, and is skipped.
type Link struct {
	File File
	// Images are the key groups whose image is in this link.
	Images []int `json:",omitempty"`
}

// ImageLinks returns the index of the link with each key group's image, counted from Start. ok is
// false unless the chain has exactly one image of each.
func (k Keyed) ImageLinks() (links []int, ok bool) {
	links = slices.Repeat([]int{-1}, k.End-k.Start)
	for i, link := range k.Chain {
		for _, group := range link.Images {
			if group < k.Start || group >= k.End || links[group-k.Start] >= 0 {
				return nil, false
			}
			links[group-k.Start] = i
		}
	}
	return links, !slices.Contains(links, -1)
}

// ImageLinkOf returns the link with the image of a stored key's group, given the result of ImageLinks.
func (k Keyed) ImageLinkOf(links []int, key []byte) (int, error) {
	if len(key) < PrefixSize {
		return 0, ErrBadKey
	}
	group, _ := ParsePrefix(key)
	if group < k.Start || group >= k.End {
		return 0, ErrBadKey
	}
	return links[group-k.Start], nil
}

// Flat returns k with all its entries in one flat file.
func (k Keyed) Flat(entries *File) Keyed {
	k.Backend = ""
	k.Files = nil
	k.Entries = entries
	k.Layered = false
	k.Chain = nil
	return k
}

// IsFlat reports whether all entries are in one flat file, each key once.
func (k Keyed) IsFlat() bool { return !k.Layered && len(k.Chain) == 0 }

// Clone returns a copy whose files can be replaced through [Keyed.AllFiles].
func (k Keyed) Clone() Keyed {
	k.Files = slices.Clone(k.Files)
	k.Chain = slices.Clone(k.Chain)
	if k.Entries != nil {
		k.Entries = new(*k.Entries)
	}
	return k
}

// AllFiles points to every file that k names.
func (k Keyed) AllFiles() (files []*File) {
	for i := range k.Files {
		files = append(files, &k.Files[i])
	}
	for i := range k.Chain {
		files = append(files, &k.Chain[i].File)
	}
	if k.Entries != nil {
		files = append(files, k.Entries)
	}
	return files
}

// Size returns the bytes of its files.
func (k Keyed) Size() (bytes int64) {
	for _, f := range k.AllFiles() {
		bytes += f.Size
	}
	return bytes
}

// IsEmpty reports whether the files show at a glance that there are no entries.
func (k Keyed) IsEmpty() bool {
	return len(k.Files) == 0 && !slices.ContainsFunc(k.AllFiles(), func(f *File) bool { return f.Size > headerSize })
}
