package history

import (
	"errors"
	"path"
	"slices"

	"torpor/internal/core/claim"
)

// maxPiece1 bounds a piece of format 1.
const maxPiece1 = 4 << 20

// The numbers of ops and kinds.
const (
	set1, append1, remove1              = 0, 1, 2
	file1, folder1, symlink1, database1 = 0, 1, 2, 3
)

// The places of a piece. Pack n of the head's table is inFirstPack+n.
const (
	inPreviousPoint = iota
	inThisObject
	inFirstPack
)

var errMalformed = errors.New("it does not parse")

// decodeHead1 fills in e, and returns the key and the size of the data that the head states.
func decodeHead1(head []byte, e *envelope) (key string, dataSize int64, err error) {
	d := decoder{rest: head}
	key = d.text()
	e.bodySize, e.bodySum = d.size(), d.sum()
	dataSize = d.size()
	packs := path.Dir(path.Dir(e.key)) + "/" + packsFolder
	for range d.count() {
		name := d.text()
		if !packName.MatchString(name) {
			return "", 0, errMalformed
		}
		e.objects = append(e.objects, parseKey(packName, packs+name, d.size()))
	}
	if !d.done() {
		return "", 0, errMalformed
	}
	return key, dataSize, nil
}

func decodeLive1(body []byte) (*Live, error) {
	d := decoder{rest: body}
	live := &Live{From: claim.Position{Epoch: d.uint(), Round: d.uint()}, Cause: d.text(), Time: d.time()}
	if !d.done() {
		return nil, errMalformed
	}
	return live, nil
}

// decodeIndex1 leaves a piece with no object if a file of the previous point has it.
func decodeIndex1(body []byte, e *envelope) (*index, error) {
	d := &decoder{rest: body}
	x := &index{format: 1, meta: Meta{Build: d.text(), Migrated: d.texts()}}
	d.texts() // the databases that replication had to leave alone, as it now leaves all
	for n := d.count(); n > 0 && !d.bad; n-- {
		x.changes = append(x.changes, decodeChange1(d, e))
	}
	if len(d.rest) > 0 {
		x.meta.Trial = d.text()
	}
	if !d.done() {
		return nil, errMalformed
	}
	return x, nil
}

func decodeChange1(d *decoder, e *envelope) change {
	op := d.upTo(remove1)
	c := change{item: &item{Entry: Entry{Path: DataFolder}}, remove: op == remove1, appends: op == append1}
	if name := d.text(); name != "." {
		c.Path += "/" + name
	}
	if c.remove {
		return c
	}
	kind := d.upTo(database1)
	c.Kind = [...]Kind{file1: File, folder1: Folder, symlink1: Symlink, database1: File}[kind]
	c.Mode, c.ModTime = FileMode(uint32(d.upTo(0o3777))), d.time()
	c.Size, c.Target = d.size(), d.text()
	var runs [][]*piece
	for n := d.count(); n > 0 && !d.bad; n-- {
		var run []*piece
		for n := d.count(); n > 0 && !d.bad; n-- {
			run = append(run, decodePiece1(d, e))
		}
		runs = append(runs, run)
	}
	switch {
	case kind == database1:
		c.Database, c.Folded, c.segments = true, true, runs
		if len(runs) == 0 && !c.appends || slices.ContainsFunc(runs, func(run []*piece) bool { return len(run) == 0 }) {
			d.fail()
		}
	case c.appends:
		d.fail()
	case kind == file1 && len(runs) == 1:
		c.content, c.Size = endToEnd(runs[0])
	case kind == file1 || len(runs) > 0:
		d.fail()
	}
	return c
}

func endToEnd(pieces []*piece) (content layers[*piece], size int64) {
	var extents []extent[*piece]
	for _, p := range pieces {
		extents = append(extents, extent[*piece]{offset: size, length: p.size, source: p})
		size += p.size
	}
	return content.with(extents), size
}

func decodePiece1(d *decoder, e *envelope) *piece {
	p := &piece{sum: new(d.sum()), size: int64(d.upTo(maxPiece1))}
	p.stored = p.size
	switch place := d.upTo(uint64(inThisObject + len(e.objects))); place {
	case inPreviousPoint:
		return p
	case inThisObject:
		p.in, p.at = e.object, e.dataAt()+d.size()
	default:
		p.in, p.at = e.objects[place-inFirstPack], d.size()
	}
	if p.at+p.size > p.in.size {
		d.fail()
	}
	return p
}

// seenPieces finds the pieces that a round of format 1 names by their SHA-256 alone.
type seenPieces map[[32]byte]*piece

// locate gives each piece of the changes its object, and remembers those that came with one.
func (seen seenPieces) locate(from *object, changes []change) error {
	for _, c := range changes {
		for _, e := range c.content.merged() {
			if e.source.in != nil {
				seen[*e.source.sum] = e.source
			}
		}
	}
	for _, c := range changes {
		pieces := slices.Concat(c.segments...)
		for _, e := range c.content.merged() {
			pieces = append(pieces, e.source)
		}
		for _, p := range pieces {
			if p.in != nil {
				continue
			}
			known := seen[*p.sum]
			if known == nil || known.size != p.size {
				return damaged(from.key, "%q needs a piece that the previous point lacks", c.Path)
			}
			*p = *known
		}
	}
	return nil
}
