package replica

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"torpor/internal/core/claim"
	"torpor/internal/machine/disk"
	"torpor/internal/storage/history"
)

// firstState is what a clean stop left in format 1. It still tells whether the folder is as it was left.
type firstState struct {
	Position claim.Position `json:"position"`
	Migrated []string       `json:"migrated"`
	Trial    string         `json:"trial"`
	Files    []struct {
		Path  []byte     `json:"path"`
		Kind  string     `json:"kind"`
		Stamp firstStamp `json:"stamp"`
		WAL   firstStamp `json:"wal"`
	} `json:"files"`
}

type firstStamp struct {
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"`
	Inode    uint64 `json:"inode"`
}

func (s firstStamp) stamp() disk.Stamp {
	return disk.Stamp{Size: s.Size, Modified: unix.NsecToTimespec(s.Modified), Inode: s.Inode}
}

func (r *Replica) loadFirstFormat(at claim.Position) error {
	var s firstState
	text, err := os.ReadFile(filepath.Join(r.opts.Work, "state.json"))
	if err != nil || json.Unmarshal(text, &s) != nil || s.Position != at {
		return errNoState
	}
	r.position, r.meta.Migrated, r.meta.Trial, r.firstFormat = at, s.Migrated, s.Trial, true
	for _, in := range s.Files {
		f := &file{attributes: attributes{kind: history.Kind(in.Kind), stamp: in.Stamp.stamp()}}
		if in.Kind == "database" {
			f.kind, f.wal = history.File, in.WAL.stamp()
		}
		r.set(path.Join(history.DataFolder, string(in.Path)), f)
	}
	return r.resumeOwners(0)
}

// FirstFormat reports whether the folder was left in format 1. Its epoch then takes no more rounds, so Begin must follow.
func (r *Replica) FirstFormat() bool { return r.firstFormat }
