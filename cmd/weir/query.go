package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/control/api"
)

func queryCommand() *cobra.Command {
	var asJSON bool
	var request api.QueryRequest
	cmd := &cobra.Command{
		Use:   "query --job ADDR --operator NAME [--state NAME] --key KEY",
		Short: "Read the state of a key in a running job",
		Long: "Print, as JSON, what a state that is marked queryable holds for a key. The value may\n" +
			"be ahead of the last checkpoint, so a failure can take it back. If the key has no\n" +
			"state, the command fails, unless --json is given.",
		Example: "  weir query --job 127.0.0.1:8081 --operator limit --state spent --key card-17",
		Args: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("key") { // An empty string is a valid key.
				return errors.New("missing --key")
			}
			return cmp.Or(cobra.NoArgs(cmd, args), required("operator", request.Operator))
		},
	}
	cmd.Flags().StringVar(&request.Operator, "operator", "", "the operator's `NAME` (required)")
	cmd.Flags().StringVar(&request.State, "state", "value", "the state's `NAME`")
	cmd.Flags().StringVar(&request.Key, "key", "", "the `KEY` as JSON; a string may be bare (required)")
	jsonFlag(cmd, &asJSON)
	return remote(cmd, func(ctx context.Context, c api.Client) error {
		answer, err := api.Post[api.Answer](ctx, c, api.QueryPath, request)
		if err != nil {
			return err
		} else if !answer.Found && !asJSON {
			return errors.New("the key has no state")
		}
		return show(answer, asJSON, func(p *page, a api.Answer) {
			p.row(string(a.Value))
			note("this may be ahead of the last checkpoint (%s)", cmp.Or(a.AheadOf, "none yet"))
		})
	})
}
