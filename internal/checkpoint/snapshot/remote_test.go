package snapshot

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/storage"
)

// distant passes for remote storage.
type distant struct{ storage.Storage }

func (distant) Check(context.Context) error                       { return nil }
func (distant) Folders(context.Context, string) ([]string, error) { return nil, errors.ErrUnsupported }

func TestOnlySmallRemoteFilesAreInline(t *testing.T) {
	for _, size := range []int{0, 1, inlineBytes, inlineBytes + 1} {
		for _, s := range []storage.Storage{storage.Memory(), distant{storage.Memory()}} {
			content := bytes.Repeat([]byte{0xff}, size)
			f, err := Pack(t.Context(), s, "data/file", func(w io.Writer) error { _, err := w.Write(content); return err })
			names, listErr := s.List(t.Context(), DataFolder)
			if want := IsRemote(s) && size <= inlineBytes; errors.Join(err, listErr) != nil || f.Inline != want || (len(names) == 0) != want {
				t.Fatalf("%d bytes on %T: inline is %t, with objects %q and errors %v, %v", size, s, f.Inline, names, err, listErr)
			}
			var got []byte
			read := func(r io.Reader) (err error) { got, err = io.ReadAll(r); return err }
			if err := Download(t.Context(), s, f, read); err != nil || !bytes.Equal(got, content) {
				t.Errorf("%d bytes on %T: read %d, %v", size, s, len(got), err)
			}
			f.Data = append(f.Data, 0)
			if f.Inline && !errors.Is(Download(t.Context(), s, f, read), ErrDamaged) {
				t.Errorf("%d bytes: a change is not taken for damage", size)
			}
		}
	}
}

func TestRemoteFilesMoveSideBySide(t *testing.T) {
	var all sync.WaitGroup
	all.Add(maxTransfers)
	err := Each(t.Context(), true, maxTransfers, func(ctx context.Context, i int) error {
		all.Done()
		all.Wait()
		if i == 0 {
			panic("oops")
		}
		<-ctx.Done()
		return ctx.Err()
	})
	if err == nil || !strings.Contains(err.Error(), "oops") {
		t.Errorf("got %v, want the panic", err)
	}
}
