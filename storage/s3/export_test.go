package s3

import (
	"golang.org/x/sync/semaphore"
)

const PartBytes = partBytes

// NewWithLimits is New with other sizes than S3's.
func NewWithLimits(opts Options, pageKeys int, spareParts int64) *Scheme {
	return &Scheme{opts: opts, pageKeys: pageKeys, spare: semaphore.NewWeighted(spareParts)}
}
