package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// records keeps one file per tree that has no cgroup. It names the processes
// that the daemon started, which may since have erased their environment.
type records struct{ dir, boot string }

func recordsIn(nodeDir, boot string) records {
	return records{dir: filepath.Join(nodeDir, "process", "trees"), boot: boot}
}

func (r records) add(treeID string, id identity) error {
	f, err := os.OpenFile(filepath.Join(r.dir, treeID), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, r.boot, id.pid, id.started)
	return errors.Join(err, f.Close())
}

func (r records) load(treeID string, into *group) error {
	text, err := os.ReadFile(filepath.Join(r.dir, treeID))
	for line := range strings.Lines(string(text)) {
		var boot string
		var id identity
		if _, err := fmt.Sscan(line, &boot, &id.pid, &id.started); err == nil && boot == r.boot {
			into.known[id] = true
		}
	}
	return ignoreMissing(err)
}

// killAll kills every process that is marked or recorded as this node's.
func (r records) killAll(ctx context.Context, nodeID string) error {
	g := newGroup(treeMark(nodeID, ""))
	entries, err := os.ReadDir(r.dir)
	errs := []error{ignoreMissing(err)}
	for _, entry := range entries {
		errs = append(errs, r.load(entry.Name(), g))
	}
	return errors.Join(append(errs, g.kill(ctx))...)
}
