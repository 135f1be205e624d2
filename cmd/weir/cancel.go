package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/control/api"
)

func cancelCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "cancel --job ADDR",
		Short:   "Stop a running job with a last checkpoint",
		Long:    "Stop a running job as SIGTERM does: with a last checkpoint, and firing no windows.",
		Example: "  weir cancel --job 127.0.0.1:8081",
	}
	jsonFlag(cmd, &asJSON)
	return remote(cmd, func(ctx context.Context, c api.Client) error {
		status, err := ask[api.Status](ctx, c, "stopping", api.CancelPath, struct{}{})
		if err != nil {
			return err
		}
		return show(status, asJSON, func(p *page, s api.Status) { p.row(s.Job + " has " + s.State) })
	})
}
