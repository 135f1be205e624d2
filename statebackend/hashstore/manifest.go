package hashstore

import (
	"encoding/binary"
	"errors"
)

const manifestName = "MANIFEST"

// A manifest lists what a snapshot consists of. Its file is a header, the numbers of segments and of
// runs, their records, and a checksum.
type manifest struct {
	segments []segmentRecord
	// The runs of each partition are oldest first.
	runs []runRecord
}

type segmentRecord struct {
	ID          segmentID
	Size, Share int64
}

type runRecord struct {
	Partition uint32
	Hashed    bool
	// Segment is an index into the manifest's segments.
	Segment uint32
	Layout  layout
}

type manifestCounts struct{ Segments, Runs uint32 }

func (m manifest) encode() []byte {
	// These cannot fail, since all the fields have a fixed size.
	b, _ := binary.Append(header(manifestMagic), byteOrder, manifestCounts{uint32(len(m.segments)), uint32(len(m.runs))})
	b, _ = binary.Append(b, byteOrder, m.segments)
	b, _ = binary.Append(b, byteOrder, m.runs)
	return byteOrder.AppendUint32(b, checksum(b, 0))
}

var errMalformed = errors.New("it is malformed")

func parseManifest(file []byte) (m manifest, err error) {
	if err := checkHeader(file, manifestMagic); err != nil {
		return m, err
	}
	b, ok := checked(file, 0)
	if !ok || len(b) < headerSize {
		return m, errors.New("it does not match its checksum")
	}
	var counts manifestCounts
	n, err := binary.Decode(b[headerSize:], byteOrder, &counts)
	b = b[headerSize+n:]
	segmentBytes := int64(counts.Segments) * int64(binary.Size(segmentRecord{}))
	runBytes := int64(counts.Runs) * int64(binary.Size(runRecord{}))
	if err != nil || segmentBytes+runBytes != int64(len(b)) {
		return m, errMalformed
	}
	m.segments = make([]segmentRecord, counts.Segments)
	m.runs = make([]runRecord, counts.Runs)
	// These cannot fail, since the sizes agree.
	_, _ = binary.Decode(b, byteOrder, m.segments)
	_, _ = binary.Decode(b[segmentBytes:], byteOrder, m.runs)
	for _, r := range m.runs {
		if r.Segment >= counts.Segments || !r.Layout.fits(m.segments[r.Segment].Size) {
			return m, errMalformed
		}
	}
	return m, nil
}

// fits reports whether a run can lie in a segment of the given size.
func (l layout) fits(size int64) bool {
	return headerSize <= l.Offset && l.Offset <= size &&
		0 <= l.DataSize && l.DataSize <= size-l.Offset &&
		0 < l.IndexSize && l.IndexSize <= size-l.Offset-l.DataSize &&
		0 <= l.Deletes && l.Deletes <= l.Entries && l.Entries <= l.DataSize
}
