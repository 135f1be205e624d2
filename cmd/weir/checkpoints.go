package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/control/api"
)

func checkpointsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "checkpoints --job ADDR",
		Short:   "Show a running job's latest checkpoints",
		Example: "  weir checkpoints --job 127.0.0.1:8081",
	}
	jsonFlag(cmd, &asJSON)
	return remote(cmd, func(ctx context.Context, c api.Client) error {
		checkpoints, err := api.Get[api.Checkpoints](ctx, c, api.CheckpointsPath)
		if err != nil {
			return err
		}
		return show(checkpoints, asJSON, describeCheckpoints)
	})
}

func describeCheckpoints(p *page, all api.Checkpoints) {
	p.row(number(all.Completed) + " completed, " + number(all.Failed) + " failed")
	if len(all.History) > 0 {
		p.row()
		p.row("ID", "STARTED", "TOOK", "PAUSE", "SIZE", "UPLOADED", "TRANSACTIONS", "ERROR")
	}
	for _, c := range all.History {
		took := time.Duration(c.Millis) * time.Millisecond
		pause := time.Duration(c.Pause * float64(time.Millisecond)).Round(time.Microsecond)
		p.row(c.ID, moment(c.Started), took.String(), pause.String(), size(c.Bytes), size(c.Uploaded), number(c.Transactions), c.Error)
	}
}
