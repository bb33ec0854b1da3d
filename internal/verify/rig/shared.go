package rig

import "path/filepath"

// Shared returns a path for something that several tests use. It is removed at the end of the run.
func Shared(name string) string { return filepath.Join(scratch, name) }
