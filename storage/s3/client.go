package s3

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// A connection has what all requests of a scheme share.
type connection struct {
	settings

	mu      sync.Mutex
	regions map[string]string // of the buckets that are not where the settings say
	clients map[string]client // by region
}

// A client signs requests for one region with one set of keys.
type client struct {
	*minio.Core
	// region is empty if the client asks the store for each bucket's.
	region string
	keys   aws.Credentials
}

// clientFor returns a client for the bucket's region, whose keys are fresh.
func (c *connection) clientFor(ctx context.Context, bucket string) (client, error) {
	keys, err := c.credentials.Retrieve(ctx)
	if err != nil {
		return client{}, newCredentialError(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	region, moved := c.regions[bucket]
	if !moved {
		region = c.region
	}
	if known := c.clients[region]; known.Core != nil && known.keys == keys {
		return known, nil
	}
	core, err := minio.NewCore(c.endpoint.Host, &minio.Options{
		Creds:        credentials.NewStaticV4(keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken),
		Secure:       c.endpoint.Scheme == "https",
		Transport:    c.transport,
		Region:       region,
		BucketLookup: c.lookup,
		MaxRetries:   1, // its own retries cover neither a conflict nor a body that breaks off
	})
	if err != nil {
		return client{}, err
	}
	core.SetS3EnableDualstack(false) // as in Amazon's own clients
	c.clients[region] = client{core, region, keys}
	return c.clients[region], nil
}

// learn reports whether a refusal was about the region or the age of the keys that were
// used, and then sees to it that the next client has others.
func (c *connection) learn(bucket string, used client, err error) bool {
	reply, _ := errors.AsType[minio.ErrorResponse](err)
	if cache, ok := c.credentials.(*aws.CredentialsCache); ok && reply.Code == "ExpiredToken" && used.keys.CanExpire {
		cache.Invalidate()
		return true
	}
	if !wrongRegion(reply) || reply.Region == used.region {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.regions[bucket] = reply.Region // if the reply names none, the next client asks
	return true
}

func wrongRegion(reply minio.ErrorResponse) bool {
	switch reply.StatusCode {
	case http.StatusMovedPermanently, http.StatusTemporaryRedirect:
		return true
	case http.StatusBadRequest:
		// The reply to a HEAD has a header with the region, but no code.
		return reply.Region != "" || reply.Code == minio.AuthorizationHeaderMalformed || reply.Code == "IllegalLocationConstraintException"
	}
	return false
}
