//go:build guest

// Command shellapp keeps rows in a file that it never flushes, and runs scripts on request.
//
//	GET  /       returns an id that differs for every start
//	POST /rows   appends the body as a line
//	GET  /rows   returns the lines
//	POST /run    runs the body with sh, and returns its output
//	POST /start  starts the body with sh, and answers at once
package main

import (
	"crypto/rand"
	"errors"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
)

var (
	life = rand.Text()
	rows = filepath.Join(os.Getenv("DATA_DIR"), "rows")
)

func main() {
	makeSpareThreads()
	for pattern, serve := range map[string]func(body string) ([]byte, error){
		"GET /{$}":    func(string) ([]byte, error) { return []byte(life), nil },
		"POST /rows":  func(row string) ([]byte, error) { return nil, addRow(row) },
		"GET /rows":   func(string) ([]byte, error) { return os.ReadFile(rows) },
		"POST /run":   func(script string) ([]byte, error) { return exec.Command("sh", "-c", script).CombinedOutput() },
		"POST /start": func(script string) ([]byte, error) { return nil, exec.Command("sh", "-c", script).Start() },
	} {
		http.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			if err == nil {
				body, err = serve(string(body))
			}
			if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
			_, _ = w.Write(body)
		})
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}

// makeSpareThreads lets the app outlive a script that takes all of the host's
// processes: Go crashes when it is refused a thread, and keeps those that it has.
func makeSpareThreads() {
	const spare = 8
	var locked sync.WaitGroup
	locked.Add(spare)
	for range spare {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		}()
	}
	locked.Wait()
}

func addRow(row string) error {
	file, err := os.OpenFile(rows, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(row + "\n")
	return errors.Join(err, file.Close())
}
