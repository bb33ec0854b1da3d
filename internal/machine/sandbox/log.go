package sandbox

import (
	"os"
	"path/filepath"
	"strings"
)

// IsCopyOfLog reports whether a file is the log, or has a name that rotation gives it, such as LOG.old, LOG.2.gz or LOG-20260302.
func IsCopyOfLog(file, log string) bool {
	suffix, found := strings.CutPrefix(file, log)
	if !found || log == "" || strings.Contains(suffix, "/") {
		return false
	}
	return suffix == "" || suffix[0] == '.' || suffix[0] == '-'
}

// copiesOfLog always has the log itself, which may be missing in the middle of a rotation.
func copiesOfLog(log string) []string {
	if log == "" {
		return nil
	}
	copies := []string{log}
	entries, _ := os.ReadDir(filepath.Dir(log)) // what the daemon cannot list stays closed
	for _, entry := range entries {
		if path := filepath.Join(filepath.Dir(log), entry.Name()); !entry.IsDir() && IsCopyOfLog(path, log) {
			copies = append(copies, path)
		}
	}
	return copies
}
