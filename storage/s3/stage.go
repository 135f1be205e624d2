package s3

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"

	"github.com/weir/weir/storage"
	"github.com/weir/weir/storage/internal/admit"
)

// A ticket is an upload that has its one part, and only waits to be completed. An upload ends with
// its completion, so unlike a plain copy it cannot make the object appear twice. Checkpoints store
// the ticket, as JSON.
type ticket struct {
	Upload string `json:"upload"`
	// Writer is the object's [writerHeader].
	Writer string `json:"writer"`
	// ETag is that of the part. Amazon advises against taking it from a listing.
	ETag string `json:"etag"`
}

func parseTicket(text string) (t ticket, err error) {
	if err := json.Unmarshal([]byte(text), &t); err != nil {
		return t, fmt.Errorf("the ticket is not one of S3: %w", err)
	}
	return t, nil
}

// Stage implements [storage.Bucket].
func (s *store) Stage(ctx context.Context, name, source string) (string, error) {
	if err := cmp.Or(admit.Object(ctx, "stage", name), admit.Object(ctx, "stage", source)); err != nil {
		return "", err
	}
	t := ticket{Writer: rand.Text()}
	u, err := s.beginUpload(ctx, name, t.Writer)
	if err != nil {
		return "", s.failed("stage", name, err)
	}
	defer u.close()
	t.Upload = u.id
	t.ETag, err = u.copyPart(source)
	if err != nil {
		return "", s.failed("copy", source, err)
	}
	u.done = true
	text, err := json.Marshal(t)
	return string(text), err
}

// copyPart has the store copy an object into the upload, as its only part.
func (u *upload) copyPart(source string) (etag string, _ error) {
	const whole = -1
	s := u.store
	err := s.do(u.ctx, func(ctx context.Context, c *minio.Core) error {
		part, err := c.CopyObjectPart(ctx, s.bucket(), s.key(source), s.bucket(), s.key(u.name), u.id, 1, 0, whole, nil)
		if err == nil && part.ETag == "" {
			// A copy can fail after its status has been sent, and the client does not look for that.
			return errors.New("the store has not finished the copy")
		}
		etag = strings.Trim(part.ETag, `"`)
		return err
	})
	return etag, err
}

// IsStaged implements [storage.Bucket].
func (s *store) IsStaged(ctx context.Context, name, text string) (bool, error) {
	var listed minio.ListObjectPartsResult
	t, err := parseTicket(text)
	if err == nil {
		err = s.do(ctx, func(ctx context.Context, c *minio.Core) (err error) {
			listed, err = c.ListObjectParts(ctx, s.bucket(), s.key(name), t.Upload, 0, 1)
			return err
		})
	}
	if code(err) == minio.NoSuchUpload {
		return false, nil
	}
	isTickets := func(part minio.ObjectPart) bool { return strings.Trim(part.ETag, `"`) == t.ETag }
	if err == nil && !slices.ContainsFunc(listed.ObjectParts, isTickets) {
		err = storage.ErrSpoiled
	}
	return err == nil, s.failed("look for the upload of", name, err)
}

// Publish implements [storage.Bucket].
func (s *store) Publish(ctx context.Context, name, text string) error {
	t, err := parseTicket(text)
	if err == nil {
		err = s.settle(ctx, name, t.Writer, s.complete(ctx, name, t.Upload, []string{t.ETag}))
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
