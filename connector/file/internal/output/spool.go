package output

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"os"
	"path"
	"slices"
	"strings"
)

// A writer's spool is a sequence of frames, each with some records of one part:
//
//	the part's counter | the length of the records | the CRC-32C of both and the records | the records
//
// The numbers are big-endian and have four bytes. The writer keeps its spool in a local [scratch]. For a
// checkpoint it copies what is new, and belongs to an open part, to a segment: an object in the spoolDir.
const (
	spoolDir        = "spool"
	segmentSuffix   = ".spool"
	frameHeaderSize = 12
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Spool is what a transaction says of its writer's.
type Spool struct {
	// Header is that of the writer's format. A later version of the job may have another.
	Header []byte
	// Dir is as for a [Part].
	Dir string
	// End is the offset before which the frames count.
	End int64
	// Spent names the segments that are needed no more once the transaction is committed.
	Spent []string
}

// segmentName is like the name of a part, with the offset of its first frame for a counter.
func segmentName(partPrefix string, offset int64) string {
	return fmt.Sprintf("%s/%s%015d%s", spoolDir, strings.TrimPrefix(partPrefix, "part-"), offset, segmentSuffix)
}

// asPartName lets [partPattern] take a segment's name apart, or that of one that was cut off.
func asPartName(segment string) string {
	stem, _, _ := strings.Cut(path.Base(segment), segmentSuffix)
	return "part-" + stem + segmentSuffix
}

func (f Folder) deleteSegments(names []string) error {
	spool := f.medium().spool()
	return f.forEach(len(names), func(i int) error {
		return f.change(func() error { return spool.Delete(f.ctx, names[i]) })
	})
}

// sealFrame fills in the header of a frame whose records are in place.
func sealFrame(frame []byte, counter int) {
	binary.BigEndian.PutUint32(frame, uint32(counter))
	binary.BigEndian.PutUint32(frame[4:], uint32(len(frame)-frameHeaderSize))
	binary.BigEndian.PutUint32(frame[8:], frameSum(frame))
}

func frameSum(frame []byte) uint32 {
	return crc32.Update(crc32.Checksum(frame[:8], castagnoli), castagnoli, frame[frameHeaderSize:])
}

var errBadFrame = errors.New("it is damaged")

// readFrames visits the frames of a segment. A frame is valid during the visit.
func readFrames(segment io.Reader, visit func(counter int, frame []byte) error) error {
	r := bufio.NewReaderSize(segment, flushBytes)
	var frame bytes.Buffer
	for {
		frame.Reset()
		// The buffer grows only as bytes arrive, so a false length allocates nothing.
		if _, err := frame.ReadFrom(io.LimitReader(r, frameHeaderSize)); err != nil || frame.Len() == 0 {
			return err
		}
		if frame.Len() < frameHeaderSize {
			return errBadFrame
		}
		if _, err := frame.ReadFrom(io.LimitReader(r, int64(binary.BigEndian.Uint32(frame.Bytes()[4:])))); err != nil {
			return err
		}
		if frameSum(frame.Bytes()) != binary.BigEndian.Uint32(frame.Bytes()[8:]) {
			return errBadFrame
		}
		if err := visit(int(binary.BigEndian.Uint32(frame.Bytes())), frame.Bytes()); err != nil {
			return err
		}
	}
}

// A scratch is a local copy of a spool. It is kept in files without a name, so a crash leaves none
// behind, and in several, so that the oldest can go.
type scratch struct {
	dir     string
	extents []extent
	// end is the offset of the next byte.
	end int64
}

type extent struct {
	file       *os.File
	start, end int64
}

// extentBytes is the size from which an extent takes no more.
const extentBytes = 64 << 20

// A run is where the records of one frame are. Any goroutine can read it until its extent is dropped.
type run struct {
	file         *os.File
	offset, size int64
}

// append adds frames, and returns the run of all their bytes.
func (s *scratch) append(frames []byte) (run, error) {
	if len(s.extents) == 0 || s.end-s.extents[len(s.extents)-1].start >= extentBytes {
		file, err := os.CreateTemp(s.dir, "weir-spool-")
		if err != nil {
			return run{}, err
		}
		_ = os.Remove(file.Name()) // Where an open file keeps its name, dropBefore removes it.
		s.extents = append(s.extents, extent{file, s.end, s.end})
	}
	last := &s.extents[len(s.extents)-1]
	r := run{last.file, last.end - last.start, int64(len(frames))}
	if _, err := last.file.WriteAt(frames, r.offset); err != nil {
		return run{}, err
	}
	s.end += r.size
	last.end = s.end
	return r, nil
}

// records returns the run of the records of a frame that lies in r.
func (r run) records(frameStart, frameEnd int) run {
	return run{r.file, r.offset + int64(frameStart+frameHeaderSize), int64(frameEnd - frameStart - frameHeaderSize)}
}

// since returns all from an offset on. Any goroutine can read it until its extents are dropped.
func (s *scratch) since(offset int64) io.Reader {
	var sections []io.Reader
	for _, e := range s.extents {
		if from := max(offset, e.start); from < e.end {
			sections = append(sections, io.NewSectionReader(e.file, from-e.start, e.end-from))
		}
	}
	return io.MultiReader(sections...)
}

// dropBefore frees the extents that have nothing from an offset on.
func (s *scratch) dropBefore(offset int64) {
	s.extents = slices.DeleteFunc(s.extents, func(e extent) bool {
		if e.end > offset {
			return false
		}
		// Nothing that is still wanted can be lost here.
		_ = e.file.Close()
		_ = os.Remove(e.file.Name())
		return true
	})
}

// readRuns yields the records of each run, which are valid until the next.
func (f Folder) readRuns(runs []run) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var buf []byte
		for _, r := range runs {
			buf = slices.Grow(buf[:0], int(r.size))[:r.size]
			err := f.ctx.Err()
			if err == nil {
				_, err = r.file.ReadAt(buf, r.offset)
			}
			if !yield(buf, err) || err != nil {
				return
			}
		}
	}
}

// holdSpooled makes held files of the parts that are only in a spool, and returns all parts but those
// that turn out to have been published.
func (f Folder) holdSpooled(l *ledger, parts []txnPart) (held []txnPart, _ error) {
	copied := scratch{dir: f.medium().scratchDir()}
	defer func() { copied.dropBefore(copied.end) }()
	runs, err := f.fetchRuns(parts, &copied)
	if err != nil {
		return nil, err
	}
	// In a bucket, an earlier start that still lives may have published the spool and deleted it meanwhile.
	stored, err := f.loadLedger()
	if err != nil {
		return nil, err
	}
	for _, p := range parts {
		size := int64(0)
		for _, r := range runs[p.Name] {
			size += r.size
		}
		switch {
		case p.presence.isUnpublished() || size == p.Size:
			held = append(held, p)
		case !stored.accountsFor(p):
			return nil, f.refuseGone(p)
		}
	}
	if err := f.noteEnds(l, held); err != nil {
		return nil, err
	}
	converter := f.newConverter()
	return held, f.forEach(len(held), func(i int) error {
		p := &held[i]
		if p.presence.isUnpublished() {
			return nil
		}
		return converter.convert(p.Part, p.spool.Header, runs[p.Name], func(write func(io.Writer) error) error { return f.medium().holdNew(p, write) })
	})
}

// fetchRuns copies the frames of the parts that are only in a spool, and returns their runs by the
// names of the parts.
func (f Folder) fetchRuns(parts []txnPart, copied *scratch) (map[string][]run, error) {
	// wanted is by the writer's prefix and the part's counter.
	wanted := map[string]map[int]string{}
	ends := map[string]int64{}
	for _, p := range parts {
		if p.presence.isUnpublished() {
			continue
		}
		prefix, counter := cutCounter(p.Name)
		if wanted[prefix] == nil {
			wanted[prefix] = map[int]string{}
		}
		wanted[prefix][counter] = p.Name
		ends[prefix] = p.spool.End
	}
	if len(wanted) == 0 {
		return nil, nil
	}
	spool := f.medium().spool()
	segments, err := spool.List(f.ctx, spoolDir)
	if err != nil {
		return nil, err
	}
	runs := map[string][]run{}
	for _, segment := range segments {
		prefix, offset := cutCounter(asPartName(segment))
		if !strings.HasSuffix(segment, segmentSuffix) || int64(offset) >= ends[prefix] {
			continue
		}
		r, err := spool.Open(f.ctx, segment)
		if found, err := isThere(err); err != nil {
			return nil, err
		} else if !found {
			continue // It was spent, and an earlier start has deleted it just now.
		}
		err = readFrames(r, func(counter int, frame []byte) error {
			name, ok := wanted[prefix][counter]
			if !ok {
				return nil
			}
			all, err := copied.append(frame)
			runs[name] = append(runs[name], all.records(0, len(frame)))
			return err
		})
		if err := errors.Join(err, r.Close()); errors.Is(err, errBadFrame) {
			return nil, f.refusef("%s has records that a checkpoint counts as written, but %v", spool.Location(segment), err)
		} else if err != nil {
			return nil, err
		}
	}
	return runs, nil
}
