package replica

import (
	"path"

	"torpor/internal/storage/history"
)

// family lists the paths directly in each folder.
type family map[string]map[string]bool

func (f family) add(name string) {
	siblings := f[path.Dir(name)]
	mark(&siblings, name)
	f[path.Dir(name)] = siblings
}

// replace sets or, given nil, drops what is saved at a path.
func (r *Replica) replace(name string, f *file) {
	r.countPieces(r.files[name], -1)
	r.countPieces(f, 1)
	if f != nil {
		r.files[name] = f
		r.children.add(name)
		return
	}
	delete(r.files, name)
	delete(r.children, name)
	delete(r.children[path.Dir(name)], name)
}

func (r *Replica) countPieces(f *file, by int) {
	if f == nil || r.stored == nil {
		return
	}
	for _, piece := range f.Pieces {
		r.stored[piece] += by
		if r.stored[piece] == 0 {
			delete(r.stored, piece)
		}
	}
}

// hasPiece reports whether a saved file has the piece, so that it need not be uploaded.
func (r *Replica) hasPiece(piece history.Piece) bool {
	if r.stored == nil {
		r.stored = map[history.Piece]int{}
		for _, f := range r.files {
			r.countPieces(f, 1)
		}
	}
	return r.stored[piece] > 0
}

// classify runs under mu.
func (r *Replica) classify(path string, f *file) {
	switch {
	case f == nil || f.Kind != history.File || f.Size < int64(len(sqliteMagic)):
		delete(r.classes, path)
	case f.SQLite:
		r.classes[path] = sqlite
	default:
		r.classes[path] = ordinary
	}
}
