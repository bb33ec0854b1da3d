// Command torpor runs web apps that sleep when idle and wake on a request.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"torpor/internal/serve/cli"
)

func main() {
	runIfHelper()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the program at once.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Main(ctx, os.Args[1:], nodeCommands()...))
}
