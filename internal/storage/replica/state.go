package replica

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"torpor/internal/core/claim"
	"torpor/internal/machine/disk"
	"torpor/internal/storage/history"
)

// ErrChanged says that a folder is not as its last clean stop left it.
var ErrChanged = errors.New("the folder is not as it was left")

// state is what Close leaves on disk, so that a wake needs no call to the store.
type state struct {
	Position  claim.Position `json:"position"`
	Migrated  []string       `json:"migrated,omitempty"`
	Untouched [][]byte       `json:"untouched,omitempty"`
	Trial     string         `json:"trial,omitempty"`
	Files     []stateFile    `json:"files"`
}

// stateFile keeps names as bytes, since JSON strings must be valid UTF-8.
type stateFile struct {
	Path   []byte       `json:"path"`
	Kind   history.Kind `json:"kind"`
	Mode   fs.FileMode  `json:"mode"`
	Stamp  stamp        `json:"stamp"`
	Size   int64        `json:"size,omitempty"`
	Target []byte       `json:"target,omitempty"`
	Sums   []byte       `json:"sums,omitempty"`
	Sizes  []int        `json:"sizes,omitempty"`
	SQLite bool         `json:"sqlite,omitempty"`
	Chain  string       `json:"chain,omitempty"`
	TXID   uint64       `json:"txid,omitempty"`
	WAL    stamp        `json:"wal,omitzero"`
}

func statePath(work string) string { return filepath.Join(work, "state.json") }

func (r *Replica) saveState() error {
	s := state{Position: r.position, Migrated: r.meta.Migrated, Trial: r.meta.Trial}
	for _, path := range r.meta.Untouched {
		s.Untouched = append(s.Untouched, []byte(path))
	}
	for _, path := range sortedKeys(r.files) {
		f := r.files[path]
		out := stateFile{
			Path: []byte(path), Kind: f.Kind, Mode: f.Mode, Stamp: f.Stamp, Size: f.Size, Target: []byte(f.Target),
			SQLite: f.SQLite, Chain: f.Chain, TXID: f.TXID, WAL: f.WAL,
		}
		for _, piece := range f.Pieces {
			out.Sums, out.Sizes = append(out.Sums, piece.Sum[:]...), append(out.Sizes, piece.Size)
		}
		s.Files = append(s.Files, out)
	}
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if old, _ := os.ReadFile(statePath(r.opts.Work)); bytes.Equal(old, text) {
		return nil
	}
	return disk.WriteFile(statePath(r.opts.Work), text, 0o600)
}

func (r *Replica) loadState(at claim.Position) error {
	var s state
	text, err := os.ReadFile(statePath(r.opts.Work))
	if err == nil {
		err = json.Unmarshal(text, &s)
	}
	if err != nil || s.Position != at {
		return fmt.Errorf("%w: its list of files is missing, damaged or out of date", ErrChanged)
	}
	r.position, r.meta.Migrated, r.meta.Trial = at, s.Migrated, s.Trial
	for _, path := range s.Untouched {
		r.meta.Untouched = append(r.meta.Untouched, string(path))
	}
	r.savedMeta = r.meta
	for _, in := range s.Files {
		f := &file{
			Kind: in.Kind, Mode: in.Mode, Stamp: in.Stamp, Size: in.Size, Target: string(in.Target),
			SQLite: in.SQLite, Chain: in.Chain, TXID: in.TXID, WAL: in.WAL,
		}
		for _, size := range in.Sizes {
			piece := history.Piece{Size: size}
			in.Sums = in.Sums[copy(piece.Sum[:], in.Sums):]
			f.Pieces = append(f.Pieces, piece)
		}
		r.replace(string(in.Path), f)
		r.classify(string(in.Path), f)
	}
	return nil
}
