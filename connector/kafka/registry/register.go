package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/weir/weir/restart"
)

// ID returns the id of a schema under a subject. Unless the client is [LookupOnly], it registers
// the schema and its references. Each call asks the registry, and each error is marked for
// package restart.
func (c *Client) ID(ctx context.Context, subject string, schema Schema) (int, error) {
	r := registration{client: c, versions: map[[2]string]int{}}
	if err := errors.Join(c.Validate(), r.language.UnmarshalText([]byte(schema.Type))); err != nil {
		return 0, restart.Permanent(err)
	}
	stored, err := r.store(ctx, subject, schema, false)
	return stored.ID, err
}

// A registration stores one schema and all that it refers to.
type registration struct {
	client   *Client
	language sr.SchemaType
	// versions has the references so far, by subject and text, since many may share one.
	versions map[[2]string]int
}

func (r *registration) store(ctx context.Context, subject string, schema Schema, needVersion bool) (stored sr.SubjectSchema, err error) {
	c := r.client
	body := sr.Schema{Schema: schema.Text, Type: r.language}
	body.References, err = r.storeAll(ctx, schema.References)
	if err == nil && !c.lookupOnly {
		err = c.ask(ctx, c.retryTimeout, func(ctx context.Context, api *sr.Client) (err error) {
			stored.ID, err = api.RegisterSchema(ctx, subject, body, -1, -1)
			return require(stored.ID > 0, err)
		})
	}
	if err == nil && (c.lookupOnly || needVersion) {
		err = c.ask(ctx, c.retryTimeout, func(ctx context.Context, api *sr.Client) (err error) {
			stored, err = api.LookupSchema(ctx, subject, body)
			return require(stored.ID > 0, err)
		})
	}
	if errors.Is(err, errNotFound) && !restart.IsPermanent(err) {
		err = restart.Permanent(fmt.Errorf("%w; register the schema, or give the serde one that is registered. It has: %.4000s", err, schema.Text))
	}
	if err != nil {
		return stored, fmt.Errorf("subject %q: %w", subject, err)
	}
	return stored, nil
}

func (r *registration) storeAll(ctx context.Context, refs []Reference) (all []sr.SchemaReference, err error) {
	for _, ref := range refs {
		subject := cmp.Or(ref.Subject, ref.Name)
		key := [2]string{subject, ref.Schema.Text}
		if r.versions[key] == 0 {
			stored, err := r.store(ctx, subject, ref.Schema, true)
			if err != nil {
				return nil, err
			}
			r.versions[key] = stored.Version
		}
		all = append(all, sr.SchemaReference{Name: ref.Name, Subject: subject, Version: r.versions[key]})
	}
	return all, nil
}
