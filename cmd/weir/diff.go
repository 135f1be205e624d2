package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir/weir/savepoint"
)

// These exit codes are those of diff(1).
const (
	exitDiffer  = 1
	exitTrouble = 2
)

func diffCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "diff A B",
		Short: "Print the entries in which two savepoints differ",
		Long: "Print the entries in which two savepoints differ, as dump does: A's after a -, and\n" +
			"B's after a +. The exit code is 0 if they are alike, 1 if not, and 2 on trouble.\n" +
			"Operators' watermarks and settings are not compared; inspect shows them.",
		Example: "  weir savepoint diff savepoints/before-upgrade savepoints/edited",
		Args:    cobra.ExactArgs(2),
		RunE: work(func(ctx context.Context, args []string) error {
			write := writeDifference
			if asJSON {
				write = writeDifferenceJSON
			}
			if differ, err := diff(ctx, args[0], args[1], write); err != nil {
				return exit{exitTrouble, err}
			} else if differ {
				return exit{code: exitDiffer}
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, `print JSON Lines with "before" and "after"`)
	return cmd
}

func diff(ctx context.Context, pathA, pathB string, write func(io.Writer, savepoint.Difference) error) (differ bool, err error) {
	a, errA := savepoint.Open(ctx, pathA, schemes()...)
	b, errB := savepoint.Open(ctx, pathB, schemes()...)
	if err := errors.Join(errA, errB); err != nil {
		return false, err
	}
	p, toFile := newProgress(), isRegular(os.Stdout)
	a.Progress, b.Progress = p.counting("reading A"), p.counting("comparing B")
	out := bufio.NewWriter(os.Stdout)
	err = savepoint.Diff(ctx, a, b, func(d savepoint.Difference) error {
		differ = true
		if !toFile {
			p.clear()
			b.Progress = nil // From here on, the differences show that work goes on.
		}
		return write(out, d)
	})
	p.clear()
	return differ, errors.Join(err, out.Flush())
}

func writeDifference(w io.Writer, d savepoint.Difference) (err error) {
	if d.Before != nil {
		_, err = fmt.Fprintln(w, "-", harmless(string(d.Before)))
	}
	if d.After != nil && err == nil {
		_, err = fmt.Fprintln(w, "+", harmless(string(d.After)))
	}
	return err
}

func writeDifferenceJSON(w io.Writer, d savepoint.Difference) error {
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	return out.Encode(d)
}
