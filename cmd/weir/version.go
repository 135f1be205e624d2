package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/checkpoint/snapshot"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print this build, and the newest format that it reads",
		Args:  cobra.NoArgs,
		RunE: work(func(context.Context, []string) error {
			build, ok := debug.ReadBuildInfo()
			if !ok {
				return errors.New("this binary has no build information")
			}
			// Built in a checkout, the version names the commit.
			_, err := fmt.Printf("weir %s %s %s/%s, format %d\n", build.Main.Version, build.GoVersion, runtime.GOOS, runtime.GOARCH, snapshot.Version)
			return err
		}),
	}
}
