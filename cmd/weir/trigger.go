package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/control/api"
)

func triggerCommand() *cobra.Command {
	var request api.SavepointRequest
	cmd := &cobra.Command{
		Use:   "trigger --job ADDR [--stop] [--drain]",
		Short: "Have a running job take a savepoint",
		Long: "Have a running job write a savepoint into its --savepoint-dir, and print the path.\n" +
			"If the savepoint is whole but committing its output fails, the path is printed and\n" +
			"the exit code is 1. Resuming the job, or the savepoint, finishes the commit.",
		Example: "  path=$(weir savepoint trigger --job 127.0.0.1:8081 --stop)",
	}
	cmd.Flags().BoolVar(&request.Stop, "stop", false, "stop the job there, firing no windows")
	cmd.Flags().BoolVar(&request.Drain, "drain", false, "fire all windows first, and end the job for good")
	return remote(cmd, func(ctx context.Context, c api.Client) error {
		outcome, err := ask[api.Outcome](ctx, c, "taking a savepoint", api.SavepointsPath, request)
		if outcome.Path == "" {
			return cmp.Or(err, errors.New("the answer names no savepoint"))
		}
		if err != nil {
			err = fmt.Errorf("the savepoint is whole, but its output is not committed: %w", err)
		}
		_, printErr := fmt.Println(outcome.Path)
		return errors.Join(err, printErr)
	})
}
