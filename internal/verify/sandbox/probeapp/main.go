// Command probeapp is a web app that reports what its sandbox lets it reach.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

var (
	address = flag.String("address", "127.0.0.1:"+os.Getenv("PORT"), "where to serve")
	also    = flag.String("also", "", "a second address, which it opens first")
	work    = flag.Duration("work", 0, "how long to compute between the two")
	writes  = flag.String("writes", "", "files to try to make at the start, as a list like PATH")
	role    = flag.String("role", "", `"parent" has a child save at SIGTERM, and "child" is that child`)
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	flag.Parse()
	for _, path := range filepath.SplitList(*writes) {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err == nil {
			_ = os.WriteFile(path, nil, 0o644) // a careless app goes on
		}
	}
	switch *role {
	case "child":
		saveOnRequest()
		return
	case "parent":
		startChild()
	}
	if *also != "" {
		serve(*also)
	}
	for began := time.Now(); time.Since(began) < *work; {
	}
	serve(*address)
	select {}
}

func serve(address string) {
	listener, err := net.Listen("tcp", address)
	check(err)
	server := &http.Server{Handler: routes(), ReadHeaderTimeout: time.Minute}
	go func() { check(server.Serve(listener)) }()
}

func startChild() {
	child := exec.Command(os.Args[0], "-role=child")
	request, err := child.StdinPipe()
	check(err)
	check(child.Start())
	term := make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM)
	go func() {
		<-term
		check(request.Close())
		check(child.Wait())
		os.Exit(0)
	}()
}

// saveOnRequest takes half a second, and dies of any SIGTERM meanwhile.
func saveOnRequest() {
	_, _ = fmt.Scanln() // it returns when the parent closes the pipe
	time.Sleep(500 * time.Millisecond)
	check(os.WriteFile(os.ExpandEnv("$DATA_DIR/state"), []byte("saved"), 0o644))
}
