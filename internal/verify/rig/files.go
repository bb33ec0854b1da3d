package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// HasOpen reports whether the process holds the file at path open.
func (p *Process) HasOpen(path string) bool {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.PID())) // the pattern is well formed
	return slices.ContainsFunc(descriptors, func(descriptor string) bool {
		target, _ := os.Readlink(descriptor) // it may have been closed since
		return target == path
	})
}
