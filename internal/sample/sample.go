// Package sample is the guest book that "torpor demo" deploys. It is an
// ordinary web app: it knows nothing of Torpor but three environment variables.
package sample

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

// Main serves on $PORT with its data in $DATA_DIR until SIGTERM, then returns.
// On a failure it prints the cause and exits with status 1.
func Main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "guest book:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	started := time.Now()
	port, dir := os.Getenv("PORT"), os.Getenv("DATA_DIR")
	if port == "" || dir == "" {
		return errors.New("PORT and DATA_DIR must be set; start it with: torpor demo")
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()

	book, err := openBook(filepath.Join(dir, "guestbook.db"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, book.close()) }()

	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", port))
	if err != nil {
		return err
	}
	site := &site{book: book, host: os.Getenv("TORPOR_HOST"), started: started}
	server := &http.Server{Handler: site.routes(), ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	fmt.Println("the guest book is open on", listener.Addr())

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	// Torpor drains requests before it signals, so what is left is at most a
	// connection that never sent one, which Shutdown would wait for.
	grace, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}
