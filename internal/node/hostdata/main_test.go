package hostdata

import (
	"log"
	"os"
	"testing"
)

// TestMain puts the tests' folders in memory where it can. They cut no power,
// and thousands of flushes to a disk would take most of their time.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("/dev/shm", "torpor-hostdata-")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		if err := os.Setenv("TMPDIR", dir); err != nil {
			log.Print(err)
		}
	}
	m.Run()
}
