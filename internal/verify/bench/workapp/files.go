//go:build bench

package main

import (
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

// changeSize is the length of an append, and of a change in place.
const changeSize = 100

func inData(name string) string { return filepath.Join(os.Getenv("DATA_DIR"), name) }

func randomBytes(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.Read(content) // it never fails
	return content
}

// Each of these is opened by its first use, and stays open.
var (
	keptLog = sync.OnceValues(func() (*os.File, error) {
		return os.OpenFile(inData("app.log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	})
	keptFile = sync.OnceValues(openFile)
	mapping  = sync.OnceValues(mapFile)
)

func openFile() (*os.File, error) { return os.OpenFile(inData("app.bin"), os.O_RDWR, 0) }

func mapFile() ([]byte, error) {
	file, err := keptFile()
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
}

func handleFiles() {
	handle("POST /log", appendToLog)
	handle("POST /file", createFile)
	handle("POST /file/closed", func(*http.Request) (int64, error) {
		file, err := openFile()
		if err != nil {
			return 0, err
		}
		written, err := change(file)
		return written, errors.Join(err, file.Close())
	})
	handle("POST /file/open", func(*http.Request) (int64, error) {
		file, err := keptFile()
		if err != nil {
			return 0, err
		}
		return change(file)
	})
	handle("POST /file/mapped", func(*http.Request) (int64, error) {
		memory, err := mapping()
		if err != nil {
			return 0, err
		}
		return int64(copy(memory[mathrand.N(len(memory)-changeSize):], randomBytes(changeSize))), nil
	})
}

// appendToLog returns the log's new size.
func appendToLog(*http.Request) (int64, error) {
	file, err := keptLog()
	if err != nil {
		return 0, err
	}
	_, err = file.Write(randomBytes(changeSize))
	if err != nil {
		return 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func createFile(r *http.Request) (int64, error) {
	size, err := strconv.Atoi(r.FormValue("bytes"))
	if err != nil {
		return 0, err
	}
	return int64(size), os.WriteFile(inData("app.bin"), randomBytes(size), 0o644)
}

// change overwrites a random place of the file, and returns the bytes written.
func change(file *os.File) (int64, error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	written, err := file.WriteAt(randomBytes(changeSize), mathrand.N(info.Size()-changeSize))
	return int64(written), err
}
