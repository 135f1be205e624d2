package s3

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"

	"github.com/minio/minio-go/v7"

	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/storage/internal/admit"
)

// writerHeader carries a random name for each call of Create. Contents cannot tell
// who has won a race, since they may be alike.
const writerHeader = "X-Amz-Meta-Weir-Writer"

// Create makes no request until write has filled a part, or has returned nil.
func (s *store) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := admit.Object(ctx, "create", name); err != nil {
		return err
	}
	w := &writer{store: s, ctx: ctx, name: name, id: rand.Text()}
	defer w.close()
	if err := admit.Fill(ctx, w, write); err != nil {
		return err
	}
	return s.failed("create", name, w.finish())
}

// A writer sends an object in one request, or in parts once it outgrows that.
type writer struct {
	store *store
	ctx   context.Context
	name  string
	id    string

	part   []byte
	upload *upload // nil until the first part is full
	err    error   // outlasts a caller that ignores it
}

func (w *writer) Write(p []byte) (n int, _ error) {
	for w.err == nil && n < len(p) {
		room := min(w.upload.partBytes()-len(w.part), len(p)-n)
		if room == 0 {
			w.err = w.flush()
		}
		w.part = append(w.part, p[n:n+room]...)
		n += room
	}
	return n, w.store.failed("create", w.name, w.err)
}

func (w *writer) flush() (err error) {
	if w.upload == nil {
		// This saves the sending, and some stores ignore the condition on an upload in parts.
		if _, err := w.store.writerOf(w.ctx, w.name); err == nil {
			return fs.ErrExist
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		w.upload, err = w.store.beginUpload(w.ctx, w.name, w.id)
		if err == nil {
			err = w.upload.leaveNote(w.id)
		}
		if err != nil {
			return err
		}
	}
	w.part, err = w.upload.add(w.part)
	return err
}

func (w *writer) finish() error {
	if w.err != nil {
		return w.err
	}
	if w.upload == nil {
		return w.store.settle(w.ctx, w.name, w.id, w.store.put(w.ctx, w.name, w.part, w.id))
	}
	etags, err := w.upload.sendLast(w.part)
	if err == nil {
		err = w.store.complete(w.ctx, w.name, w.upload.id, etags)
		w.upload.done = err == nil
	}
	if errors.Is(err, storage.ErrSpoiled) || code(err) == minio.NoSuchUpload {
		err = restart.Outage(err) // The parts are not kept, so only the caller can write them again.
	}
	return w.store.settle(w.ctx, w.name, w.id, err)
}

// settle finds out what has become of a write that seems to have failed. A try whose
// reply was lost may have succeeded, and then it is what has refused the next.
func (s *store) settle(ctx context.Context, name, writer string, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	switch id, readErr := s.writerOf(ctx, name); {
	case readErr != nil:
		return err
	case id != writer:
		return fs.ErrExist
	}
	return nil
}

func (w *writer) close() {
	if w.upload != nil {
		w.upload.close()
	}
}

// put is a create-only write of known size.
func (s *store) put(ctx context.Context, name string, content []byte, writer string) error {
	opts := minio.PutObjectOptions{DisableContentSha256: true, UserMetadata: map[string]string{writerHeader: writer}}
	opts.SetMatchETagExcept("*")
	md5Sum, shaSum := digests(content)
	return s.do(ctx, func(ctx context.Context, c *minio.Core) error {
		_, err := c.PutObject(ctx, s.bucket(), s.key(name), bytes.NewReader(content), int64(len(content)), md5Sum, shaSum, opts)
		return err
	})
}

// digests are what the store verifies a body by. With the SHA-256, the client's own signing of
// each chunk can be turned off, which not every store understands. A bucket with a default
// retention under Object Lock takes no body without the MD5.
func digests(content []byte) (md5Base64, sha256Hex string) {
	md5Sum, shaSum := md5.Sum(content), sha256.Sum256(content)
	return base64.StdEncoding.EncodeToString(md5Sum[:]), hex.EncodeToString(shaSum[:])
}

// writerOf returns the name of the call that has created an object.
func (s *store) writerOf(ctx context.Context, name string) (string, error) {
	info, err := s.head(ctx, name)
	return info.Metadata.Get(writerHeader), err
}
