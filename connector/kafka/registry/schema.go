package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/weir/weir/restart"
)

// A Type is the language of a schema.
type Type string

// These are the registry's own names.
const (
	Avro     Type = "AVRO"
	Protobuf Type = "PROTOBUF"
	JSON     Type = "JSON"
)

// A Schema is a schema's text, with the schemas that it refers to.
type Schema struct {
	Type       Type
	Text       string
	References []Reference
}

// A Reference is a schema that another one uses.
type Reference struct {
	// Name is what the other calls it: Avro's full name, Protobuf's import or JSON Schema's $ref.
	Name string
	// Subject is where it is registered. Empty means Name.
	Subject string
	// Schema needs no Type, since it has that of the other.
	Schema Schema
}

// Schema returns the schema that has an id. The caller must not change it. An error is unmarked
// only if the registry does not know the id.
func (c *Client) Schema(ctx context.Context, id int) (Schema, error) {
	if err := c.Validate(); err != nil {
		return Schema{}, restart.Permanent(err)
	}
	return c.schemas.Get(ctx, id, func() (Schema, error) {
		stored, err := c.byID(ctx, id)
		if err != nil {
			return Schema{}, fmt.Errorf("schema %d: %w", id, err)
		}
		references, err := c.fetchAll(ctx, stored.References, map[sr.SchemaReference]*Schema{})
		if err != nil {
			return Schema{}, fmt.Errorf("schema %d: %w", id, err)
		}
		return Schema{cmp.Or(stored.Type, Avro), stored.Text, references}, nil
	})
}

// A storedSchema is the answer for an id. The library's own type lacks the highest id.
type storedSchema struct {
	Type       Type                 `json:"schemaType"`
	Text       string               `json:"schema"`
	References []sr.SchemaReference `json:"references"`
	MaxID      int                  `json:"maxId"`
}

var errUnknownID = errors.New("the schema registry does not know this id; the record is corrupt, was written with another registry, " +
	"or has its id in a header, which is not supported")

func (c *Client) byID(ctx context.Context, id int) (storedSchema, error) {
	if known, due := c.unknown.maxIDIsDue(time.Now()); due {
		// Without an answer the ids are asked for one by one, which reports any outage.
		stored, _ := c.fetch(sr.WithParams(ctx, sr.FetchMaxID), known, 0)
		c.unknown.setMaxID(stored.MaxID)
	}
	var lag time.Duration
	switch c.unknown.judge(id, time.Now()) {
	case refuse:
		return storedSchema{}, errUnknownID
	case askAndWait:
		lag = c.retryTimeout
	}
	stored, err := c.fetch(ctx, id, lag)
	if errors.Is(err, errNotFound) {
		c.unknown.add(id, time.Now())
		return stored, errUnknownID
	}
	if err == nil {
		c.unknown.found(id)
	}
	return stored, err
}

func (c *Client) fetch(ctx context.Context, id int, lag time.Duration) (stored storedSchema, err error) {
	err = c.ask(ctx, lag, func(ctx context.Context, api *sr.Client) error {
		stored = storedSchema{}
		err := api.Do(ctx, http.MethodGet, fmt.Sprintf("/schemas/ids/%d", id), nil, &stored)
		return require(stored.Text != "", err)
	})
	return stored, err
}

// require turns a success without content, such as a gateway's, into an error.
func require(content bool, err error) error {
	if err == nil && !content {
		return errEmptyAnswer
	}
	return err
}

// fetchAll follows references. In fetched, nil marks those that it is in the middle of.
func (c *Client) fetchAll(ctx context.Context, refs []sr.SchemaReference, fetched map[sr.SchemaReference]*Schema) (all []Reference, err error) {
	for _, ref := range refs {
		schema, seen := fetched[ref]
		if !seen {
			fetched[ref] = nil
			schema, err = c.fetchVersion(ctx, ref, fetched)
			if err != nil {
				return nil, fmt.Errorf("its reference %q: %w", ref.Name, err)
			}
			fetched[ref] = schema
		}
		if schema == nil {
			return nil, restart.Permanent(fmt.Errorf("subject %q refers to itself; repair it in the registry", ref.Subject))
		}
		all = append(all, Reference{ref.Name, ref.Subject, *schema})
	}
	return all, nil
}

func (c *Client) fetchVersion(ctx context.Context, ref sr.SchemaReference, fetched map[sr.SchemaReference]*Schema) (*Schema, error) {
	var stored sr.SubjectSchema
	// Old records still need a version that has been deleted since.
	err := c.ask(sr.WithParams(ctx, sr.ShowDeleted), c.retryTimeout, func(ctx context.Context, api *sr.Client) (err error) {
		stored, err = api.SchemaByVersion(ctx, ref.Subject, ref.Version)
		return require(stored.Schema.Schema != "", err)
	})
	if errors.Is(err, errNotFound) {
		return nil, restart.Permanent(fmt.Errorf("%w; restore version %d of subject %q", err, ref.Version, ref.Subject))
	}
	if err != nil {
		return nil, err
	}
	references, err := c.fetchAll(ctx, stored.References, fetched)
	return &Schema{Type(stored.Type.String()), stored.Schema.Schema, references}, err
}
