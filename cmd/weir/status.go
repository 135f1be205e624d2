package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/control/api"
)

func statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "status --job ADDR",
		Short:   "Show where a running job stands",
		Example: "  weir status --job 127.0.0.1:8081\n  weir status --job 127.0.0.1:8081 --json | jq -r .state",
	}
	jsonFlag(cmd, &asJSON)
	return remote(cmd, func(ctx context.Context, c api.Client) error {
		status, err := api.Get[api.Status](ctx, c, api.StatusPath)
		if err != nil {
			return err
		}
		return show(status, asJSON, describeStatus)
	})
}

func describeStatus(p *page, s api.Status) {
	p.field("job", s.Job)
	p.field("id", s.ID)
	p.field("state", s.State)
	p.field("restarts", number(s.Restarts))
	p.field("last error", s.Error)
	p.field("resumed", s.Resumed)
	p.field("checkpoint", s.Latest)
	for _, f := range s.Diagnosis {
		p.field("diagnosis", f.Text)
	}
	if len(s.Diagnosis) == 0 && s.State == "running" {
		p.field("diagnosis", "Nothing holds the job back.")
	}
	p.row()
	p.row("OPERATOR", "READ", "WRITTEN", "LATE", "DEAD LETTERS", "FUTURE", "DESCRIPTION")
	for _, op := range s.Operators {
		p.row(op.Name, number(op.Read), number(op.Written), number(op.Late), number(op.DeadLetters), number(op.Future), op.Description)
	}
	p.row()
	describeTasks(p, s)
	for _, stuck := range s.Stuck {
		where := stuck.Operator
		if stuck.Subtask >= 0 {
			where += ", subtask " + number(stuck.Subtask)
		}
		p.row()
		p.field("stuck", where+", since "+moment(stuck.Since))
		for line := range strings.Lines(stuck.Stack) {
			p.row("", strings.TrimSpace(line))
		}
	}
}

// describeTasks gives each chain a row. Its subtasks come one after the other.
func describeTasks(p *page, s api.Status) {
	p.row("CHAIN", "SUBTASKS", "STATE")
	var states []string
	for i, task := range s.Tasks {
		states = append(states, task.State)
		if i+1 == len(s.Tasks) || s.Tasks[i+1].Subtask == 0 {
			slices.Sort(states)
			p.row(task.Vertex, number(len(states)), strings.Join(slices.Compact(states), ", "))
			states = nil
		}
	}
}
