package s3

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"regexp"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/storage"
)

const (
	// S3 takes 10,000 parts, so they double in size after each partsPerSize.
	partsPerSize = 2000
	// abortTimeout bounds the clean-up after an upload, which outlasts its context.
	abortTimeout = 5 * time.Second
)

// An upload is an object on its way in parts.
//
// A store charges for the parts of an upload that a crash has cut off, but lists them
// with no object. So each upload of Create has a note: an object that holds its id, under a
// temporary name. Whoever sweeps the note aborts the upload.
type upload struct {
	store          *store
	name, id, note string

	ctx     context.Context
	cancel  context.CancelCauseFunc // at the first part that fails
	sending errgroup.Group
	parts   []*minio.CompletePart
	done    bool
}

var notePattern = regexp.MustCompile(`^(.+)\.tmp-upload-[A-Z2-7]{16}$`)

func (s *store) beginUpload(ctx context.Context, name, writer string) (*upload, error) {
	u := &upload{store: s, name: name}
	err := s.do(ctx, func(ctx context.Context, c *minio.Core) (err error) {
		u.id, err = c.NewMultipartUpload(ctx, s.bucket(), s.key(name), minio.PutObjectOptions{UserMetadata: map[string]string{writerHeader: writer}})
		return err
	})
	if err != nil {
		return nil, err
	}
	u.ctx, u.cancel = context.WithCancelCause(ctx)
	return u, nil
}

func (u *upload) leaveNote(writer string) error {
	u.note = u.name + ".tmp-upload-" + rand.Text()[:16]
	err := u.store.put(u.ctx, u.note, []byte(u.id), writer)
	if status(err) == http.StatusPreconditionFailed {
		return nil // Only an earlier try can have taken the note's name.
	}
	return err
}

// partBytes returns the size of the next part. u may be nil.
func (u *upload) partBytes() int {
	if u == nil {
		return partBytes
	}
	return partBytes << (len(u.parts) / partsPerSize)
}

// add takes a part, and returns a buffer for the next. It never waits for a spare
// part, since the reader that feeds it may hold them all.
func (u *upload) add(content []byte) ([]byte, error) {
	part := u.nextPart()
	if u.store.spare.TryAcquire(1) {
		u.sending.Go(func() error {
			defer u.store.spare.Release(1)
			return u.send(part, content)
		})
	} else if err := u.send(part, content); err != nil {
		return nil, context.Cause(u.ctx)
	}
	// Even after a reply, the transport may still be reading the last buffer.
	return make([]byte, 0, u.partBytes()), context.Cause(u.ctx)
}

func (u *upload) nextPart() *minio.CompletePart {
	part := &minio.CompletePart{PartNumber: len(u.parts) + 1}
	u.parts = append(u.parts, part)
	return part
}

func (u *upload) send(part *minio.CompletePart, content []byte) error {
	s := u.store
	opts := minio.PutObjectPartOptions{DisableContentSha256: true}
	opts.Md5Base64, opts.Sha256Hex = digests(content)
	err := s.do(u.ctx, func(ctx context.Context, c *minio.Core) error {
		sent, err := c.PutObjectPart(ctx, s.bucket(), s.key(u.name), u.id, part.PartNumber, bytes.NewReader(content), int64(len(content)), opts)
		part.ETag = sent.ETag
		return err
	})
	if err != nil {
		u.cancel(err)
	}
	return err
}

// sendLast sends the last part, waits for the others, and returns the ETags of all.
func (u *upload) sendLast(last []byte) (etags []string, _ error) {
	if errors.Join(u.send(u.nextPart(), last), u.sending.Wait()) != nil {
		return nil, context.Cause(u.ctx)
	}
	for _, part := range u.parts {
		etags = append(etags, part.ETag)
	}
	return etags, nil
}

// complete makes the object of an upload appear, unless its name is taken. The client's own
// PutObject would drop that condition.
//
// The error is [storage.ErrSpoiled] if the upload is there, but can no longer be completed.
func (s *store) complete(ctx context.Context, name, id string, etags []string) error {
	parts := make([]minio.CompletePart, len(etags))
	for i, etag := range etags {
		parts[i] = minio.CompletePart{PartNumber: i + 1, ETag: etag}
	}
	var opts minio.PutObjectOptions
	opts.SetMatchETagExcept("*")
	err := s.do(ctx, func(ctx context.Context, c *minio.Core) error {
		_, err := c.CompleteMultipartUpload(ctx, s.bucket(), s.key(name), id, parts, opts)
		return err
	})
	// After a conflict Amazon wants a new upload. MinIO forgets the parts before it makes the object,
	// and stops there if the client has gone.
	if status(err) == http.StatusConflict || code(err) == minio.InvalidPart {
		return fmt.Errorf("%w: %w", storage.ErrSpoiled, err)
	}
	return err
}

// close aborts an upload that is not done. If that fails, the note stays for a sweep.
func (u *upload) close() {
	u.cancel(nil)
	_ = u.sending.Wait() // a part that landed after the abort would be kept
	ctx, cancel := context.WithTimeout(context.WithoutCancel(u.ctx), abortTimeout)
	defer cancel()
	ended := u.done || u.store.abort(ctx, u.name, u.id) == nil
	if ended && u.note != "" {
		_ = u.store.remove(ctx, u.note)
	}
}

func (s *store) abort(ctx context.Context, name, id string) error {
	err := s.do(ctx, func(ctx context.Context, c *minio.Core) error {
		return c.AbortMultipartUpload(ctx, s.bucket(), s.key(name), id)
	})
	if code(err) == minio.NoSuchUpload {
		return nil
	}
	return err
}

// abortNoted aborts the upload that an object is the note of, if it is one.
func (s *store) abortNoted(ctx context.Context, name string) error {
	match := notePattern.FindStringSubmatch(name)
	if match == nil {
		return nil
	}
	id, err := s.get(ctx, name, 0, partBytes, "")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return s.abort(ctx, match[1], string(id.content))
}
