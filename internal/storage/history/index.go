package history

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"
)

// stored is a piece and where it lies. In an index, a nil object means that a
// file of the previous point has the piece.
type stored struct {
	Piece
	in *object
	at int64
}

// item is an entry whose pieces have locations.
type item struct {
	path, target string
	kind         Kind
	mode         fs.FileMode
	modTime      time.Time
	size         int64
	// runs is the one content of a file, or the segments of a database.
	runs [][]stored
	// compacted counts the leading segments that come from a base.
	compacted int
}

type change struct {
	op Op
	*item
}

// index is the body of a round or a base.
type index struct {
	meta    Meta
	changes []change
}

// The stored numbers of ops and kinds are their places in these lists.
var (
	ops   = []Op{Set, Append, Remove}
	kinds = []Kind{File, Folder, Symlink, Database}
)

// The places of a piece. Pack n of the head's table is inFirstPack+n.
const (
	inPreviousPoint = iota
	inThisObject
	inFirstPack
)

// encode returns the object at self, with data after the index.
func (x *index) encode(self *object, data []byte) []byte {
	var packs []*object
	places := map[string]int{self.key: inThisObject}
	var e encoder
	e.text(x.meta.Build)
	e.texts(x.meta.Migrated)
	e.texts(x.meta.Untouched)
	e.count(len(x.changes))
	for _, c := range x.changes {
		e.count(slices.Index(ops, c.op))
		e.text(c.path)
		if c.op == Remove {
			continue
		}
		e.count(slices.Index(kinds, c.kind))
		e.uint(unixMode(c.mode))
		e.time(c.modTime)
		e.size(c.size)
		e.text(c.target)
		e.count(len(c.runs))
		for _, run := range c.runs {
			e.count(len(run))
			for _, piece := range run {
				e.sum(piece.Sum)
				e.count(piece.Size)
				if piece.in == nil {
					e.count(inPreviousPoint)
					continue
				}
				if _, known := places[piece.in.key]; !known {
					places[piece.in.key] = inFirstPack + len(packs)
					packs = append(packs, piece.in)
				}
				e.count(places[piece.in.key])
				e.size(piece.at)
			}
		}
	}
	// It is last, and left out when empty.
	if x.meta.Trial != "" {
		e.text(x.meta.Trial)
	}
	return wrap(self.key, packs, e, data)
}

func (h *History) readIndex(ctx context.Context, epoch uint64, o *object) (*index, error) {
	e := &envelope{object: o}
	body, err := h.readBody(ctx, epoch, e)
	if err != nil {
		return nil, err
	}
	d := &decoder{rest: body}
	x := &index{meta: Meta{Build: d.text(), Migrated: d.texts(), Untouched: d.texts()}}
	for n := d.count(); n > 0 && !d.bad; n-- {
		c := decodeChange(d, e)
		if err := c.validate(); err != nil && !d.bad {
			return nil, damaged(o.key, "%q: %v", c.path, err)
		}
		x.changes = append(x.changes, c)
	}
	if len(d.rest) > 0 {
		x.meta.Trial = d.text()
	}
	if !d.done() {
		return nil, damaged(o.key, "its index is malformed")
	}
	return x, nil
}

func decodeChange(d *decoder, e *envelope) change {
	c := change{op: ops[d.upTo(uint64(len(ops)-1))], item: &item{path: d.text()}}
	if c.op == Remove {
		return c
	}
	c.kind = kinds[d.upTo(uint64(len(kinds)-1))]
	c.mode, c.modTime = fileMode(d.upTo(0o3777)), d.time()
	c.size, c.target = d.size(), d.text()
	for runs := d.count(); runs > 0 && !d.bad; runs-- {
		var run []stored
		for n := d.count(); n > 0 && !d.bad; n-- {
			run = append(run, decodePiece(d, e))
		}
		c.runs = append(c.runs, run)
	}
	return c
}

func decodePiece(d *decoder, e *envelope) stored {
	piece := stored{Piece: Piece{Sum: d.sum(), Size: int(d.upTo(MaxPiece))}}
	switch place := d.upTo(uint64(inThisObject + len(e.packs))); place {
	case inPreviousPoint:
		return piece
	case inThisObject:
		piece.in, piece.at = e.object, e.dataAt()+d.size()
	default:
		piece.in, piece.at = e.packs[place-inFirstPack], d.size()
	}
	if piece.at+int64(piece.Size) > piece.in.size {
		d.fail()
	}
	return piece
}

// validate is applied before a change is written and after it is read.
func (c change) validate() error {
	switch {
	case !slices.Contains(ops, c.op):
		return errors.New("unknown kind of change")
	case !insideFolder(c.path) && (c.path != "." || c.kind != Folder):
		return errors.New("not a path inside the data folder")
	case c.op == Remove:
		return nil
	case !slices.Contains(kinds, c.kind):
		return errors.New("unknown kind of entry")
	case c.size < 0:
		return errors.New("negative size")
	case c.op == Append && c.kind != Database:
		return errors.New("only a database can be appended to")
	case c.kind == Symlink && (c.target == "" || strings.Contains(c.target, "\x00")):
		return errors.New("not a target that a symlink can have")
	case c.kind == File && len(c.runs) != 1, (c.kind == Folder || c.kind == Symlink) && len(c.runs) != 0:
		return errors.New("its content does not fit its kind")
	case c.kind == Database && c.op == Set && len(c.runs) == 0:
		return errors.New("a database needs a first segment")
	case c.kind == Database && slices.ContainsFunc(c.runs, func(run []stored) bool { return len(run) == 0 }):
		return errors.New("empty segment")
	}
	return nil
}

// insideFolder is fs.ValidPath for names that need not be UTF-8.
func insideFolder(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." || strings.Contains(name, "\x00") {
			return false
		}
	}
	return true
}

func unixMode(mode fs.FileMode) uint64 {
	bits := uint64(mode.Perm())
	if mode&fs.ModeSetgid != 0 {
		bits |= 0o2000
	}
	if mode&fs.ModeSticky != 0 {
		bits |= 0o1000
	}
	return bits
}

func fileMode(bits uint64) fs.FileMode {
	mode := fs.FileMode(bits).Perm()
	if bits&0o2000 != 0 {
		mode |= fs.ModeSetgid
	}
	if bits&0o1000 != 0 {
		mode |= fs.ModeSticky
	}
	return mode
}

func sizeOf(run []stored) (size int64) {
	for _, piece := range run {
		size += int64(piece.Size)
	}
	return size
}
