package hashstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/weir/weir/statebackend"
)

func eitherWayOfReading(t *testing.T, test func(*testing.T, backend)) {
	for _, mapped := range []bool{true, false} {
		t.Run(fmt.Sprint("mapped=", mapped), func(t *testing.T) {
			t.Parallel()
			b := tiny()
			b.limits.Hashstore.Mapped = mapped
			test(t, b)
		})
	}
}

// The first write to a file fails, then the second, and so on: those of runs, merges, manifests and downloads.
func TestEveryFailedWriteIsReported(t *testing.T) {
	start := filled(t, tiny(), 2)
	start.makeRemote(nil)
	for n := int64(1); ; n++ {
		var writes atomic.Int64
		b := tiny()
		b.writeAt = func(f *os.File, p []byte, offset int64) (int, error) {
			if writes.Add(1) == n {
				written, _ := f.WriteAt(p[:len(p)/2], offset)
				return written, syscall.ENOSPC
			}
			return f.WriteAt(p, offset)
		}
		random := rand.New(rand.NewPCG(4, 0))
		r, err := adopt(t, b, 0, groups, start)
		if err == nil {
			r.settle()
		}
		for round := 0; err == nil && round < 5; round++ {
			err = r.write(randomEntries(random, 30, 20, 0, 2)...)
			r.settle()
			if err == nil {
				_, err = r.trySave(start)
			}
		}
		if err == nil {
			r.settle()
			err = r.read()
		}
		if writes.Load() < n {
			must(t, err)
			return
		}
		if !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("write %d has failed, and the error is %v", n, err)
		}
	}
}

func wantDamage(t *testing.T, err error, name string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "is damaged") {
		t.Fatalf("got %v, want damage to %s", err, name)
	}
}

// twoRuns returns a snapshot without garbage, which has a run with a filter and one without of either kind.
func twoRuns(t *testing.T, b backend) *saved {
	r := newRig(t, b)
	for _, keys := range []int{20, 3} {
		var entries []statebackend.Entry
		for n := range 2 * keys {
			entries = append(entries, statebackend.Entry{Key: keyOf(0, n%2, n), Value: fmt.Append(nil, keys, "value")})
		}
		must(t, r.write(entries...))
	}
	r.settle()
	return r.save()
}

func TestEveryByteIsUnderAChecksum(t *testing.T) {
	eitherWayOfReading(t, func(t *testing.T, b backend) {
		s := twoRuns(t, b)
		for name, f := range s.files {
			for i := range f.content {
				f.content[i] ^= 1 << (i % 8)
				f.verified.Store(false)
				r, err := adopt(t, b, 0, groups, s)
				if err == nil {
					err = r.read()
				}
				wantDamage(t, err, name)
				if !f.verified.Load() {
					t.Fatalf("nobody has looked whether the checkpoint's %s is damaged too", name)
				}
				f.content[i] ^= 1 << (i % 8)
			}
		}
	})
}

func TestFileThatIsCutShortUnderAStore(t *testing.T) {
	eitherWayOfReading(t, func(t *testing.T, b backend) {
		s := twoRuns(t, b)
		for _, use := range []func(*rig) error{
			(*rig).read,
			func(r *rig) error {
				// So much makes the partition due for a merge, which finds the damage.
				err := r.write(statebackend.Entry{Key: keyOf(0, hashedState, 0), Value: make([]byte, 1000)})
				r.settle()
				return errors.Join(err, r.write())
			},
		} {
			// A mapping gives zeros up to the end of the last page, and a signal after that.
			for _, size := range []int64{0, headerSize + 1} {
				r, err := adopt(t, b, 0, groups, s)
				must(t, err)
				must(t, r.read())
				for g := range r.segments {
					must(t, os.Truncate(g.path, size))
				}
				wantDamage(t, use(r), ".runs")
			}
		}
	})
}

// A merge lets go of the open segment before it reports its error, so a snapshot can come in between.
func TestSnapshotJustAfterAFailedWriteCanBeRestored(t *testing.T) {
	r := newRig(t, tiny())
	must(t, r.write(set(0, hashedState, 0)))
	r.open.writeAt = func(f *os.File, p []byte, offset int64) (int, error) {
		written, _ := f.WriteAt(p[:len(p)/2], offset)
		return written, syscall.ENOSPC
	}
	if err := r.open.append(make([]byte, 100)); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got %v", err)
	}
	restored, err := adopt(t, tiny(), 0, groups, r.save())
	must(t, err)
	must(t, restored.read())
}

func TestFileThatIsCutShortIsNotSaved(t *testing.T) {
	r := newRig(t, tiny())
	must(t, r.write(set(0, hashedState, 0)))
	path := r.open.path
	must(t, os.Truncate(path, headerSize+1))
	_, err := r.trySave()
	wantDamage(t, err, path)
	wantDamage(t, r.write(), path)
}

func TestFolderWithoutItsManifestIsRefused(t *testing.T) {
	o := options(t)
	must(t, os.WriteFile(o.Dir+"/"+newSegmentID().name(), nil, 0o600))
	if _, err := New().Open(o); err == nil || !strings.Contains(err.Error(), manifestName) {
		t.Errorf("got %v", err)
	}
}

func TestNewerVersionIsNamed(t *testing.T) {
	b := byteOrder.AppendUint32([]byte(manifestMagic), version+1)
	_, err := parseManifest(byteOrder.AppendUint32(b, checksum(b, 0)))
	if err == nil || !strings.Contains(err.Error(), fmt.Sprint("version ", version+1)) {
		t.Errorf("got %v", err)
	}
}

// withChecksum lets a fuzzer's bytes get past the checksum, to the parser behind it.
func withChecksum(b []byte, offset int) []byte {
	return byteOrder.AppendUint32(bytes.Clone(b), checksum(b, int64(offset)))
}

func FuzzManifest(f *testing.F) {
	l := layout{Offset: headerSize, DataSize: 9, IndexSize: 12, Buckets: 1, Entries: 1}
	seed := manifest{[]segmentRecord{{Size: 100, Share: 50}}, []runRecord{{Layout: l}}}.encode()
	f.Add(seed[headerSize : len(seed)-checksumSize])
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := parseManifest(withChecksum(append(header(manifestMagic), body...), 0))
		if err != nil {
			return
		}
		for _, r := range m.runs {
			if l := r.Layout; uint64(l.Offset)+uint64(l.DataSize)+uint64(l.IndexSize) > uint64(m.segments[r.Segment].Size) {
				t.Errorf("%+v is outside its segment", l)
			}
		}
		if len(m.encode()) != headerSize+len(body)+checksumSize {
			t.Error("some bytes are not accounted for")
		}
	})
}

// FuzzRun has a store read and merge a run of any index, whose one bucket has any bytes.
func FuzzRun(f *testing.F) {
	entry := appendEntry(nil, &statebackend.Entry{Key: keyOf(0, 0, 1), Value: []byte("value")})
	offsets := byteOrder.AppendUint32(make([]byte, offsetSize), uint32(len(entry)+checksumSize))
	f.Add(entry, offsets, uint32(1), uint32(0), true)
	f.Add(entry, append(offsets, bytes.Repeat([]byte{0xFF}, wordSize)...), uint32(1), uint32(1), true)
	f.Add(entry, append(offsets, make([]byte, 2*offsetSize)...), uint32(1), uint32(0), false)
	f.Fuzz(func(t *testing.T, bucket, index []byte, buckets, filterWords uint32, hashed bool) {
		file := append(header(segmentMagic), withChecksum(bucket, headerSize)...)
		l := layout{Offset: headerSize, DataSize: int64(len(file) - headerSize), Buckets: buckets, FilterWords: filterWords, Entries: 1}
		file = append(file, withChecksum(index, len(file))...)
		l.IndexSize = int64(len(index) + checksumSize)
		m := manifest{[]segmentRecord{{Size: int64(len(file))}}, []runRecord{{Hashed: hashed, Layout: l}}}
		s := &saved{files: map[string]*savedFile{manifestName: {content: m.encode()}, segmentID{}.name(): {content: file}}}
		r, err := adopt(t, tiny(), 0, groups, s)
		must(t, err)

		_, _, getErr := r.Get(nil, keyOf(0, 0, 1))
		scanErr := r.Scan([]byte{0}, []byte{0xFF}, func(_, _ []byte) bool { return true })
		writeErr := r.write(statebackend.Entry{Key: keyOf(0, 0, 2), Value: file})
		r.settle()
		for _, err := range []error{getErr, scanErr, writeErr, r.write()} {
			if err != nil {
				wantDamage(t, err, ".runs")
			}
		}
	})
}
