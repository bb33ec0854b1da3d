package cli

import "github.com/spf13/cobra"

// Root returns the tree of commands that Main runs.
func Root(extra ...*cobra.Command) *cobra.Command { return new(console).root(extra...) }
