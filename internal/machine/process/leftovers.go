package process

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// leftovers is what earlier daemons left behind and Open could not clear.
type leftovers struct {
	cgroups  []string // subtrees that still contain a process
	strays   bool     // a process outside those subtrees survived
	fallback bool     // the last daemon ran without cgroups
}

func (r *Runtime) cgroupsFile() string { return filepath.Join(r.opts.Dir, "process", "cgroups") }

func (r *Runtime) clearLeftovers() error {
	if err := os.MkdirAll(filepath.Dir(r.cgroupsFile()), 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), killTimeout)
	defer cancel()
	if err := killOldGuardians(ctx, r.opts.NodeID); err != nil {
		return err
	}
	saved, err := os.ReadFile(r.cgroupsFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for path := range strings.SplitSeq(string(saved), "\n") {
		if !isSubtreeOf(r.opts.NodeID, path) {
			continue
		}
		if err := destroyCgroup(ctx, path); err != nil {
			r.opts.Log.Warn("processes of an earlier daemon have not died", "cgroup", path, "error", err)
			r.earlier.cgroups = append(r.earlier.cgroups, path)
		}
	}
	_, err = os.Stat(r.records.dir)
	r.earlier.fallback = err == nil
	if err := r.records.killAll(ctx, r.opts.NodeID); err != nil {
		r.opts.Log.Warn("processes of an earlier daemon have not died", "error", err)
		r.earlier.strays = true
		return nil
	}
	return os.RemoveAll(r.records.dir)
}

// rememberCgroup lets the next daemon find the subtree, wherever it runs. The
// file needs no fsync, as no cgroup outlives a boot.
func (r *Runtime) rememberCgroup(path string) error {
	paths := r.earlier.cgroups
	if !slices.Contains(paths, path) {
		paths = append(slices.Clone(paths), path)
	}
	file := r.cgroupsFile()
	if err := os.WriteFile(file+".new", []byte(strings.Join(paths, "\n")), 0o600); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}

func (r *Runtime) proveLeftoverGone(ctx context.Context, treeID string) (Proof, error) {
	for _, root := range r.earlier.cgroups {
		if err := destroyCgroup(ctx, filepath.Join(root, treeID)); err != nil {
			return "", unproven(treeID, err)
		}
	}
	if r.earlier.strays {
		g := newGroup(treeMark(r.opts.NodeID, treeID))
		if err := r.records.load(treeID, g); err != nil {
			return "", unproven(treeID, err)
		}
		if err := g.kill(ctx); err != nil {
			return "", unproven(treeID, err)
		}
	}
	if r.caps.Cgroups && !r.earlier.fallback {
		return CgroupEmpty, nil
	}
	return GroupEmpty, nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
