// Package nodedir owns the layout of a node's data folder.
package nodedir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/machine/disk"
	"torpor/internal/machine/ident"
)

const (
	// format is the version of the folder's layout and of the files in it.
	format       = 1
	identityFile = "node.json"
	lockFile     = "lock"
	tokenFile    = "admin.token"
)

// Stage is a change of membership that a folder is in the middle of.
type Stage string

// Until its first enrollment is done, a node may lack a Raft log.
const (
	Founding   Stage = "founding"
	Joining    Stage = "joining"
	Recovering Stage = "recovering"
)

// Identity is who a folder belongs to. Its name, region and roles are fixed once it is a member.
type Identity struct {
	Format int      `json:"format"`
	ID     string   `json:"id"`
	Name   string   `json:"name"`
	Region string   `json:"region"`
	Roles  []string `json:"roles,omitempty"`
	Stage  Stage    `json:"stage,omitempty"`
	// Store is where the node last found its region's store, for a recovery.
	Store string `json:"store,omitempty"`
	// Predecessors lists the clusters that this node's cluster was recovered from.
	Predecessors []string `json:"predecessors,omitempty"`
}

// Dir is a node's folder, locked against other daemons.
type Dir struct {
	Identity
	Path string
	lock io.Closer
}

// Exists reports whether a node has been started in path.
func Exists(path string) bool {
	_, err := os.Stat(filepath.Join(path, identityFile))
	return err == nil
}

// Open locks the folder at path. A new one takes the given name and region.
func Open(path, name, region string) (*Dir, error) {
	path, err := prepare(path)
	if err != nil {
		return nil, err
	}
	lock, err := disk.Lock(filepath.Join(path, lockFile))
	if errors.Is(err, disk.ErrLocked) {
		return nil, fault.New(fault.Conflict, "the data folder %s is in use by another daemon (%w); stop it, or choose another --data", path, err)
	}
	if err != nil {
		return nil, fmt.Errorf("data folder: %w", err)
	}
	dir := &Dir{Path: path, lock: lock}
	if err := dir.identify(name, region); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return dir, nil
}

// prepare makes the folder, and refuses one that contains someone else's files,
// because the node closes it to other users and deletes inside it.
func prepare(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		err = disk.MkdirAll(path, 0o700)
	}
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", fault.New(fault.Invalid, "cannot use the data folder: %w; choose another --data", err)
	}
	entries, err := os.ReadDir(path)
	if err != nil || Exists(path) {
		return path, err
	}
	for _, entry := range entries {
		if name := entry.Name(); name != lockFile && name != "lost+found" && !strings.HasPrefix(name, ".") {
			return "", fault.New(fault.Invalid, "%s contains %q but no %s, so it is not a Torpor data folder; give --data an empty or new folder", path, name, identityFile)
		}
	}
	return path, nil
}

func (d *Dir) identify(name, region string) error {
	file := filepath.Join(d.Path, identityFile)
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		d.Identity = Identity{Format: format, ID: ident.New(), Name: name, Region: region}
		return errors.Join(os.Chmod(d.Path, 0o700), d.Save())
	}
	if err != nil {
		return fmt.Errorf("data folder: %w", err)
	}
	// The format is checked first, because a newer file may have another shape.
	err = json.Unmarshal(text, &d.Identity)
	switch {
	case d.Format > format:
		return fault.New(fault.Invalid, "%s has folder format %d, and this version of Torpor reads up to %d; upgrade it", d.Path, d.Format, format)
	case err != nil:
		return fault.New(fault.Invalid, "%s is damaged (%w); restore it from a backup", file, err)
	case d.ID == "":
		return fault.New(fault.Invalid, "%s names no node id; restore it from a backup", file)
	}
	return nil
}

// Save writes the identity.
func (d *Dir) Save() error {
	text, err := json.MarshalIndent(d.Identity, "", "  ")
	if err != nil {
		return err
	}
	return disk.WriteFile(filepath.Join(d.Path, identityFile), append(text, '\n'), 0o600)
}

// Peers returns the folder of the node's certificate and its address book.
func (d *Dir) Peers() string { return filepath.Join(d.Path, "peers") }

// Raft returns the folder of the log and its snapshots.
func (d *Dir) Raft() string { return filepath.Join(d.Path, "raft") }

// Builds returns the folder of the unpacked builds.
func (d *Dir) Builds() string { return filepath.Join(d.Path, "builds") }

// Hosts returns the folder that contains one folder per incarnation.
func (d *Dir) Hosts() string { return filepath.Join(d.Path, "hosts") }

// Store returns the folder of the default store.
func (d *Dir) Store() string { return filepath.Join(d.Path, "store") }

// Aside returns the folder for hosts' data that is no longer trusted.
func (d *Dir) Aside() string { return filepath.Join(d.Path, "aside") }

// Spares returns the folder of the copies on which nothing runs: standbys, and fetches that are under way.
func (d *Dir) Spares() string { return filepath.Join(d.Path, "spares") }

// UnsentUsage returns the file of the usage that a shutdown could not store.
func (d *Dir) UnsentUsage() string { return filepath.Join(d.Path, "unsent-usage.json") }

// UnsentAudit returns the file of the audit entries that await a quorum.
func (d *Dir) UnsentAudit() string { return filepath.Join(d.Path, "unsent-audit.json") }

// Clock returns the file that lets a start notice a jump of the wall clock.
func (d *Dir) Clock() string { return filepath.Join(d.Path, "clock.json") }

// Scratch returns the folder that each start empties.
func (d *Dir) Scratch() string { return filepath.Join(d.Path, "scratch") }

// Close releases the folder.
func (d *Dir) Close() error { return d.lock.Close() }
