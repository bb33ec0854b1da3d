package nodedir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/core/text"
	"torpor/internal/machine/crypt"
	"torpor/internal/machine/disk"
	"torpor/internal/machine/ident"
)

// KeyFile returns the file of the cluster key, which an edge does not have.
func (d *Dir) KeyFile() string { return filepath.Join(d.Path, "cluster.key") }

// SaveKey writes the cluster key.
func (d *Dir) SaveKey(key crypt.Key) error {
	return disk.WriteFile(d.KeyFile(), []byte(key.Text()+"\n"), 0o600)
}

// ReadKey reads a file that contains a cluster key.
func ReadKey(file string) (crypt.Key, error) {
	raw, err := os.ReadFile(file)
	if err != nil {
		return crypt.Key{}, fault.New(fault.Invalid, "read the cluster key: %w; every control node and worker has a copy in cluster.key", err)
	}
	key, err := crypt.ParseKey(string(raw))
	if err != nil {
		return key, fault.New(fault.Invalid, "%s: %w", file, err)
	}
	return key, nil
}

// AdminToken returns the token in admin.token, and writes a new one if the
// file is gone, which is how an operator replaces it.
func (d *Dir) AdminToken() (string, error) {
	file := filepath.Join(d.Path, tokenFile)
	raw, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if token := strings.TrimSpace(text.Decode(raw)); token != "" {
		return token, nil
	}
	token := ident.NewToken()
	return token, disk.WriteFile(file, []byte(token+"\n"), 0o600)
}
