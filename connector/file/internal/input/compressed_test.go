package input

import (
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/weir/weir/connector/file/internal/compression"
	"github.com/weir/weir/restart"
)

// skippableFrame is how pzstd starts a file.
const skippableFrame = "\x50\x2a\x4d\x18\x04\x00\x00\x00size"

func TestARotatedLogIsReadOnlyOnceItIsAllCompressed(t *testing.T) {
	for name, packed := range map[string]string{
		"app.log.1.gz":  zipped("old\n"),
		"app.log.1.zst": zstdOf("old\n"),
		"app.log.2.zst": skippableFrame + zstdOf("old\n"),
	} {
		simulate(t, name, func(t *testing.T, dir string) {
			write(t, dir, "app.log", "new\n")
			path := write(t, dir, name, packed[:1])
			j := follower(t, dir)
			j.expect(t, j.follow(2*copyTime), "new")
			for i := 1; i < len(packed)-1; i++ {
				appendTo(t, path, packed[i:i+1])
				j.expect(t, j.follow(2*copyTime))
			}
			appendTo(t, path, packed[len(packed)-1:])
			j.expect(t, j.follow(2*copyTime+time.Second), "old")
		})
	}
}

func TestAFailedReadIsNoDamage(t *testing.T) {
	failure := &fs.PathError{Op: "read", Path: "in", Err: errors.New("the disk is away")}
	for _, packed := range []string{zipped("a\n"), skippableFrame + zstdOf("a\n")} {
		for n := range len(packed) {
			text, err := decompress(compression.Of(packed), io.MultiReader(strings.NewReader(packed[:n]), iotest.ErrReader(failure)))
			if err == nil {
				_, err = io.ReadAll(text)
			}
			if !errors.Is(err, failure) || restart.IsPermanent(err) {
				t.Errorf("after %d bytes of %q: got %v", n, packed, err)
			}
		}
	}
}
