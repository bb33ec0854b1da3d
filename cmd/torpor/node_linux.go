package main

import (
	"github.com/spf13/cobra"

	"torpor/internal/serve/daemon"
	"torpor/internal/system/process"
)

func runIfHelper() { process.Main() }

func nodeCommands() []*cobra.Command { return daemon.Commands() }
