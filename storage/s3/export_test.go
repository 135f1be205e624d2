package s3

import (
	"golang.org/x/sync/semaphore"

	"github.com/weir/weir/storage"
)

const PartBytes = partBytes

// NewWithLimits is New with other sizes than S3's.
func NewWithLimits(opts Options, pageKeys int, spareParts int64) storage.Scheme {
	return &scheme{opts: opts, pageKeys: pageKeys, spare: semaphore.NewWeighted(spareParts)}
}
