package main

import (
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/control/api"
)

func rescaleCommand() *cobra.Command {
	var asJSON bool
	var request api.RescaleRequest
	cmd := &cobra.Command{
		Use:   "rescale --job ADDR {N | --parallelism N}",
		Short: "Change a running job's parallelism",
		Long: "Restart a running job from a new checkpoint with another parallelism, until its\n" +
			"process ends. Operators that set their own parallelism keep it.",
		Example: "  weir rescale --job 127.0.0.1:8081 8",
		Args: func(cmd *cobra.Command, args []string) (err error) {
			if asFlag := cmd.Flags().Changed("parallelism"); len(args) > 1 || asFlag == (len(args) == 1) {
				return errors.New("give the parallelism once: as an argument, or with --parallelism")
			} else if !asFlag {
				request.Parallelism, err = strconv.Atoi(args[0])
			}
			if err != nil || request.Parallelism < 1 {
				return errors.New("the parallelism must be a whole number, at least 1")
			}
			return nil
		},
	}
	cmd.Flags().IntVar(&request.Parallelism, "parallelism", 0, "run `N` subtasks of each operator")
	jsonFlag(cmd, &asJSON)
	return remote(cmd, func(ctx context.Context, c api.Client) error {
		status, err := ask[api.Status](ctx, c, "rescaling", api.RescalePath, request)
		if err != nil {
			return err
		}
		return show(status, asJSON, describeTasks)
	})
}
