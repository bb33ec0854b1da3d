package main

import (
	"github.com/spf13/cobra"

	"torpor/internal/daemon"
	"torpor/internal/machine/process"
)

func runIfHelper() { process.Main() }

func nodeCommands() []*cobra.Command { return daemon.Commands() }
