package s3

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/minio/minio-go/v7"

	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage/internal/admit"
)

// A ticket is an upload that has all its parts, and only waits to be completed. S3 has no other way
// to keep an object out of sight. Checkpoints store it, as JSON.
type ticket struct {
	Upload string `json:"upload"`
	// Writer is the object's [writerHeader].
	Writer string `json:"writer"`
	// ETags are those of the parts. Amazon advises against taking them from a listing.
	ETags []string `json:"etags"`
}

func parseTicket(text string) (t ticket, err error) {
	if err := json.Unmarshal([]byte(text), &t); err != nil {
		return t, fmt.Errorf("the ticket is not one of S3: %w", err)
	}
	return t, nil
}

// Stage implements [storage.Bucket].
func (s *store) Stage(ctx context.Context, name string, write func(io.Writer) error) (string, error) {
	if err := admit.Object(ctx, "stage", name); err != nil {
		return "", err
	}
	w := &writer{store: s, ctx: ctx, name: name, id: rand.Text()}
	defer w.close()
	var err error
	w.upload, err = s.beginUpload(ctx, name, w.id)
	if err != nil {
		return "", s.failed("stage", name, err)
	}
	if err := admit.Fill(ctx, w, write); err != nil {
		return "", err
	}
	etags, err := w.upload.sendLast(w.part)
	if err != nil {
		return "", s.failed("stage", name, err)
	}
	w.upload.done = true
	text, err := json.Marshal(ticket{Upload: w.upload.id, Writer: w.id, ETags: etags})
	return string(text), err
}

// IsStaged implements [storage.Bucket].
func (s *store) IsStaged(ctx context.Context, name, text string) (bool, error) {
	t, err := parseTicket(text)
	if err == nil {
		err = s.do(ctx, func(ctx context.Context, c *minio.Core) error {
			_, err := c.ListObjectParts(ctx, s.bucket(), s.key(name), t.Upload, 0, 1)
			return err
		})
	}
	if isNoSuchUpload(err) {
		return false, nil
	}
	return err == nil, s.failed("look for the upload of", name, err)
}

// Publish implements [storage.Bucket].
func (s *store) Publish(ctx context.Context, name, text string) error {
	t, err := parseTicket(text)
	if err != nil {
		return s.failed("publish", name, err)
	}
	err = s.complete(ctx, name, t.Upload, t.ETags)
	conflict := errors.Is(err, errConflict)
	if !conflict && !isNoSuchUpload(err) {
		return s.failed("publish", name, s.settle(ctx, name, t.Writer, err))
	}
	// The upload is gone, and only a store that answers can tell whether it has become the object.
	writer, readErr := s.writerOf(ctx, name)
	switch {
	case conflict && errors.Is(readErr, fs.ErrNotExist):
		// A restart would come back with the same ticket.
		err = restart.Permanent(fmt.Errorf("%w; the object has not been published, so restore an earlier savepoint to write it again", err))
	case readErr == nil && writer != t.Writer:
		err = fs.ErrExist
	default:
		err = readErr
	}
	return s.failed("publish", name, err)
}

// Abandon implements [storage.Bucket].
func (s *store) Abandon(ctx context.Context, name string) error {
	if err := admit.Object(ctx, "abandon", name); err != nil {
		return err
	}
	for {
		var listed minio.ListMultipartUploadsResult
		err := s.do(ctx, func(ctx context.Context, c *minio.Core) (err error) {
			listed, err = c.ListMultipartUploads(ctx, s.bucket(), s.key(name), "", "", "", s.pageKeys)
			return err
		})
		more := listed.IsTruncated
		for _, u := range listed.Uploads {
			// Longer keys are listed too, after this one.
			if u.Key != s.key(name) {
				more = false
				break
			}
			err = errors.Join(err, s.abort(ctx, name, u.UploadID))
		}
		if err != nil || !more {
			return s.failed("abandon", name, err)
		}
	}
}
