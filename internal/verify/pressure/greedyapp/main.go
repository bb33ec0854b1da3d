// Command greedyapp keeps notes, and on request takes memory or disk.
//
//	POST /notes             appends the body as a line
//	GET  /notes             returns the lines
//	POST /leak?mib=N        takes memory, and keeps the request open
//	POST /fill?mib=N&in=P   writes to the place P: data, logs, tmp or deleted; with &hold it keeps the request open
//	POST /litter?in=P       makes empty files in the place P, without end
package main

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const (
	mib = 1 << 20
	// fillPause keeps the app slower than the tests' tiny reserves can absorb.
	fillPause = 15 * time.Millisecond
	// leftFree is what the app never takes. It lies deep in the reserve, so a node must stop the app,
	// and one that is stalled meanwhile fails no test.
	leftFree = 4 * mib
	// leftInodes is the same for inodes, and litterBatch is the files between two pauses.
	leftInodes, litterBatch = 2500, 40
)

var data = os.Getenv("DATA_DIR")

var folders = map[string]string{"data": data, "logs": filepath.Join(data, "logs"), "tmp": os.TempDir(), "deleted": os.TempDir()}

func main() {
	for pattern, serve := range map[string]func(http.ResponseWriter, *http.Request) error{
		"GET /": readNotes, "POST /notes": addNote, "POST /leak": leak, "POST /fill": fill, "POST /litter": litter,
	} {
		http.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := serve(w, r); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		})
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}

func readNotes(w http.ResponseWriter, _ *http.Request) error {
	notes, err := os.ReadFile(filepath.Join(data, "notes"))
	if err == nil {
		_, err = w.Write(notes)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func addNote(_ http.ResponseWriter, r *http.Request) error {
	note, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(data, "notes"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(note, '\n'))
	return errors.Join(err, file.Close())
}

func leak(_ http.ResponseWriter, r *http.Request) error {
	amount, err := strconv.Atoi(r.FormValue("mib"))
	if err != nil {
		return err
	}
	if _, err := syscall.Mmap(-1, 0, amount*mib, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_POPULATE); err != nil {
		return err
	}
	<-r.Context().Done()
	return nil
}

func fill(_ http.ResponseWriter, r *http.Request) error {
	amount, err := strconv.Atoi(r.FormValue("mib"))
	if err != nil {
		return err
	}
	place := r.FormValue("in")
	folder := folders[place]
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(folder, "junk"))
	if err != nil {
		return err
	}
	if place == "deleted" {
		err = os.Remove(file.Name())
	}
	for ; amount > 0 && err == nil; amount-- {
		err = addMiB(file)
	}
	if err == nil && r.Form.Has("hold") {
		<-r.Context().Done()
	}
	return errors.Join(err, file.Close())
}

// addMiB waits until the disk has more than leftFree, and then writes.
func addMiB(file *os.File) error {
	for {
		time.Sleep(fillPause)
		var disk syscall.Statfs_t
		if err := syscall.Fstatfs(int(file.Fd()), &disk); err != nil {
			return err
		}
		if int64(disk.Bavail)*disk.Bsize > leftFree {
			_, err := io.CopyN(file, rand.Reader, mib)
			return err
		}
	}
}

func litter(_ http.ResponseWriter, r *http.Request) error {
	folder := folders[r.FormValue("in")]
	for r.Context().Err() == nil {
		time.Sleep(fillPause)
		var disk syscall.Statfs_t
		if err := syscall.Statfs(folder, &disk); err != nil {
			return err
		}
		for i := 0; i < litterBatch && disk.Ffree > leftInodes+litterBatch; i++ {
			if err := os.WriteFile(filepath.Join(folder, rand.Text()), nil, 0o600); err != nil {
				return err
			}
		}
	}
	return nil
}
