package main

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// keptFiles has the files that stay open or mapped until the app ends, by path.
type keptFiles struct {
	mu    sync.Mutex
	open  map[string]*os.File
	pages map[string][]byte
}

// appendBody adds the body to "?path=", and flushes it. With "?plain=1" the file is
// opened without O_APPEND, and with "?close=1" it does not stay open.
func (k *keptFiles) appendBody(_ http.ResponseWriter, r *http.Request) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	path := param(r, "path")
	if k.open[path] == nil {
		file, err := openAtEnd(path, param(r, "plain") != "")
		if err != nil {
			return err
		}
		k.open[path] = file
	}
	file := k.open[path]
	_, err := io.Copy(file, r.Body)
	err = errors.Join(err, file.Sync())
	if param(r, "close") == "" {
		return err
	}
	delete(k.open, path)
	return errors.Join(err, file.Close())
}

func openAtEnd(path string, plain bool) (*os.File, error) {
	if !plain {
		return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err == nil {
		_, err = file.Seek(0, io.SeekEnd)
	}
	return file, err
}

// writeMapped puts the body at the start of the existing file "?path=", through a shared
// mapping. "?sync=1" calls msync, and with "?close=1" the mapping outlives its descriptor.
func (k *keptFiles) writeMapped(_ http.ResponseWriter, r *http.Request) error {
	value, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	path := param(r, "path")
	if k.pages[path] == nil {
		if err := k.mapPage(path, param(r, "close") != ""); err != nil {
			return err
		}
	}
	copy(k.pages[path], value)
	if param(r, "sync") == "" {
		return nil
	}
	return unix.Msync(k.pages[path], unix.MS_SYNC)
}

func (k *keptFiles) mapPage(path string, closeFile bool) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	k.pages[path], err = unix.Mmap(int(file.Fd()), 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil || closeFile {
		return errors.Join(err, file.Close())
	}
	k.open[path] = file
	return nil
}
