//go:build !linux

package main

import (
	"github.com/spf13/cobra"

	"torpor/internal/serve/cli"
)

func runIfHelper() {}

func nodeCommands() []*cobra.Command { return cli.LinuxOnly() }
