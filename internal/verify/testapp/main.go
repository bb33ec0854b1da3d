// Command testapp is a small SQLite web app that misbehaves on request.
//
// Flags choose its role and lasting habits. Switch files in HOME/.cache steer a
// running test:
//
//	hold-start    it does not listen while the file exists
//	hold-stop     it does not exit after SIGTERM while the file exists
//	hold-reply    /held does not answer while the file exists
//	fail-start    it exits at every start
//	fail-once     it removes the file and exits
//
// It appends what happens to DATA_DIR/journal, one word a line. The word
// "overlap" means that it found another copy of itself on the same folder.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

var (
	role        = flag.String("role", "app", "app, sidecar, child, or the name of a hook")
	listen      = flag.String("listen", "tcp", "tcp, unix, inherit or never")
	version     = flag.String("version", "", "a label to report")
	exit        = flag.Int("exit", -1, "exit at once with this status")
	say         = flag.String("say", "", "print this line first")
	ignoreTerm  = flag.Bool("ignore-term", false, "ignore SIGTERM")
	setsidChild = flag.Bool("setsid-child", false, "fork a child that leaves the session and ignores SIGTERM")
	hang        = flag.Bool("hang", false, "as a hook, never finish")
	unready     = flag.Int64("unready", 0, "fail this many probes of /healthz")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	term := make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM)
	if *say != "" {
		log.Print(*say)
	}
	if *exit >= 0 {
		os.Exit(*exit)
	}

	check(os.MkdirAll(switchFile(""), 0o755))
	switch *role {
	case "app":
		startApp()
	case "child":
		*ignoreTerm = true
		note("child")
	case "sidecar":
		lockOut("sidecar.lock")
		note("sidecar")
	default:
		lockOut("app.lock") // a hook must not run beside the app either
		note(*role)
		if !*hang {
			return
		}
	}

	for range term {
		note(*role + "-term")
		if !*ignoreTerm {
			waitWhile("hold-stop")
			note(*role + "-exit")
			return
		}
	}
}

func startApp() {
	lock := lockOut("app.lock")
	note("start")
	if exists("fail-start") || os.Remove(switchFile("fail-once")) == nil {
		log.Fatal("told to fail this start")
	}
	if *setsidChild {
		// The child shares the lock, so a start beside it is noted as an overlap.
		child := exec.Command(os.Args[0], "-role=child")
		child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		child.ExtraFiles = []*os.File{lock}
		check(child.Start())
	}
	if *listen == "never" {
		return
	}
	handler := routes(openDatabase())
	go func() {
		waitWhile("hold-start")
		listener, err := listener()
		check(err)
		fmt.Println("listening by", *listen)
		server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
		check(server.Serve(listener))
	}()
}

func listener() (net.Listener, error) {
	switch *listen {
	case "unix":
		return net.Listen("unix", os.Getenv("SOCKET"))
	case "inherit":
		if os.Getenv("LISTEN_FDS") != "1" {
			return nil, errors.New("LISTEN_FDS is not 1")
		}
		return net.FileListener(os.NewFile(3, "listener"))
	default:
		if os.Getenv("PORT") == "" {
			return nil, errors.New("PORT is not set")
		}
		return net.Listen("tcp", "127.0.0.1:"+os.Getenv("PORT"))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
