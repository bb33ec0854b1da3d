package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"time"
)

func routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, answer := range map[string]func(*http.Request) (string, error){
		"GET /{$}": host, "GET /file": readFile, "POST /file": writeFile, "GET /arguments": arguments, "GET /user": home,
		"GET /echo": echo, "GET /resolve": resolve, "GET /open": openFiles,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			text, err := answer(r)
			if err != nil {
				http.Error(w, err.Error(), http.StatusForbidden)
				return
			}
			_, _ = io.WriteString(w, text) // the client may have gone
		})
	}
	return mux
}

func host(*http.Request) (string, error) { return os.Getenv("TORPOR_HOST"), nil }

func pathOf(r *http.Request) string { return os.ExpandEnv(r.URL.Query().Get("path")) }

func readFile(r *http.Request) (string, error) {
	text, err := os.ReadFile(pathOf(r))
	return string(text), err
}

func writeFile(r *http.Request) (string, error) {
	text, err := io.ReadAll(r.Body)
	return "", errors.Join(err, os.WriteFile(pathOf(r), text, 0o644))
}

// arguments returns those of every process in sight.
func arguments(*http.Request) (string, error) {
	files, err := filepath.Glob("/proc/[0-9]*/cmdline")
	var all []byte
	for _, file := range files {
		text, _ := os.ReadFile(file) // the process may have ended
		all = append(all, text...)
	}
	return string(all), err
}

func home(*http.Request) (string, error) {
	found, err := user.LookupId(strconv.Itoa(os.Getuid()))
	if err != nil {
		return "", err
	}
	return fmt.Sprint(found.Username != "", found.HomeDir == os.Getenv("HOME")), nil
}

// echo connects to "to", and expects "size" random bytes back. With no size it only connects.
func echo(r *http.Request) (string, error) {
	network := r.FormValue("network")
	conn, err := net.DialTimeout(network, r.FormValue("to"), 20*time.Second)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	size, _ := strconv.Atoi(r.FormValue("size"))
	sent, got := make([]byte, size), make([]byte, size)
	_, _ = rand.Read(sent) // it never fails
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	go func() {
		_, _ = conn.Write(sent) // the read tells of a failure
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.CloseWrite()
		}
	}()
	if network == "tcp" && size > 0 {
		got, err = io.ReadAll(conn)
	} else {
		_, err = io.ReadFull(conn, got)
	}
	if err == nil && !bytes.Equal(sent, got) {
		err = fmt.Errorf("%d bytes came back, and they differ", len(got))
	}
	return "", err
}

func resolve(r *http.Request) (string, error) {
	addresses, err := net.DefaultResolver.LookupHost(r.Context(), r.FormValue("name"))
	return fmt.Sprint(addresses), err
}

func openFiles(r *http.Request) (string, error) {
	count, err := strconv.Atoi(r.FormValue("count"))
	for i := 0; err == nil && i < count; i++ {
		var file *os.File
		file, err = os.Open(os.DevNull)
		defer func() { _ = file.Close() }()
	}
	return "", err
}
