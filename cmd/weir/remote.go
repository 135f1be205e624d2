package main

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/control/api"
)

// remote gives cmd the flags for reaching a running job, and runs body with a client for that job.
func remote(cmd *cobra.Command, body func(context.Context, api.Client) error) *cobra.Command {
	var address, token, caFile string
	cmd.Flags().StringVar(&address, "job", "", "the `ADDR` that the job listens on: host:port or a URL (required)")
	cmd.Flags().StringVar(&token, "token", "", "the job's `SECRET`; WEIR_TOKEN keeps it out of the process list")
	cmd.Flags().StringVar(&caFile, "tls-ca", "", "use HTTPS, and trust only the PEM certificates in `FILE`")
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.ValidArgsFunction = cobra.NoFileCompletions

	var client api.Client
	cmd.PreRunE = func(*cobra.Command, []string) error {
		roots, err := readRoots(caFile)
		err = cmp.Or(required("job", address), err)
		if err == nil {
			client, err = api.NewClient(address, cmp.Or(token, os.Getenv("WEIR_TOKEN")), roots)
		}
		return err
	}
	cmd.RunE = work(func(ctx context.Context, _ []string) error { return body(ctx, client) })
	return cmd
}

func readRoots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--tls-ca: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", path)
	}
	return roots, nil
}

// ask is api.Post for a request that keeps the user waiting.
func ask[Answer, Request any](ctx context.Context, c api.Client, doing, path string, request Request) (Answer, error) {
	p := newProgress()
	defer p.clear()
	p.show(doing)
	answer, err := api.Post[Answer](ctx, c, path, request)
	if err != nil && ctx.Err() != nil {
		p.clear()
		note("the job may still carry out the request")
	}
	return answer, err
}
