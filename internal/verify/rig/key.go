package rig

import (
	"os"
	"path/filepath"
	"testing"

	"torpor/internal/machine/crypt"
)

// ClusterKey reads the key in a node's folder, with which a test can read the store itself.
func ClusterKey(t testing.TB, data string) crypt.Key {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(data, "cluster.key"))
	Must(t, err)
	key, err := crypt.ParseKey(string(text))
	Must(t, err)
	return key
}
