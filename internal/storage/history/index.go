package history

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"torpor/internal/machine/hostdir"
	"torpor/internal/machine/xattr"
	"torpor/internal/storage/blocks"
	"torpor/messages/stored"
)

// index is the body of a round or a base.
type index struct {
	format  uint32
	meta    Meta
	changes []change
}

var (
	storedKinds = map[Kind]stored.Kind{File: stored.Kind_KIND_FILE, Folder: stored.Kind_KIND_FOLDER, Symlink: stored.Kind_KIND_SYMLINK}
	readKinds   = map[stored.Kind]Kind{stored.Kind_KIND_FILE: File, stored.Kind_KIND_FOLDER: Folder, stored.Kind_KIND_SYMLINK: Symlink}
)

func storedTime(t time.Time) *stored.Time {
	return &stored.Time{Seconds: t.Unix(), Nanoseconds: uint32(t.Nanosecond())}
}

func readTime(t *stored.Time) time.Time {
	return time.Unix(t.GetSeconds(), int64(t.GetNanoseconds())).UTC()
}

// StoredOwner returns nil for no owner.
func StoredOwner(owner hostdir.SavedOwner) *stored.Owner {
	if !owner.Valid {
		return nil
	}
	return &stored.Owner{Uid: uint32(owner.UID), Gid: uint32(owner.GID)}
}

// ReadOwner is the reverse of StoredOwner.
func ReadOwner(owner *stored.Owner) hostdir.SavedOwner {
	if owner == nil {
		return hostdir.SavedOwner{}
	}
	return hostdir.ImageOwner(owner.Uid, owner.Gid)
}

// StoredXattrs returns the records of a set of extended attributes.
func StoredXattrs(set xattr.Set) (records []*stored.Xattr) {
	for name, value := range set.All() {
		records = append(records, &stored.Xattr{Name: []byte(name), Value: []byte(value)})
	}
	return records
}

// ReadXattrs is the reverse of StoredXattrs.
func ReadXattrs(records []*stored.Xattr) (xattr.Set, error) {
	if len(records) == 0 {
		return "", nil
	}
	values := make(map[string]string, len(records))
	for _, record := range records {
		values[string(record.Name)] = string(record.Value)
	}
	return xattr.New(values)
}

// indexEncoder numbers the pieces and the objects that an index names.
type indexEncoder struct {
	body    stored.Index
	objects []*object
	places  map[string]uint32
	numbers map[piece]uint64
}

// encodeIndex returns the bytes of the object at key, with data after the index.
func (h *History) encodeIndex(key string, x *index, data []byte) ([]byte, error) {
	e := indexEncoder{places: map[string]uint32{key: 0}, numbers: map[piece]uint64{}}
	e.body.Meta = StoredMeta(x.meta)
	for _, c := range x.changes {
		if err := e.add(c); err != nil {
			return nil, err
		}
	}
	return h.wrap(key, e.objects, &e.body, data)
}

// add encodes a change at once, since the messages of all would take several times their bytes.
// Marshal writes a message's unknown bytes as they are, so a reader finds them as its changes.
func (e *indexEncoder) add(c change) error {
	body := e.body.ProtoReflect()
	encoded, err := proto.MarshalOptions{}.MarshalAppend(body.GetUnknown(), &stored.Index{Changes: []*stored.Change{e.change(c)}})
	body.SetUnknown(encoded)
	return err
}

func (e *indexEncoder) change(c change) *stored.Change {
	out := &stored.Change{Path: []byte(c.Path)}
	if c.remove {
		return out
	}
	out.Kind, out.Mode, out.Modified = storedKinds[c.Kind], UnixMode(c.Mode), storedTime(c.ModTime)
	out.Size, out.Target, out.From = uint64(c.Size), []byte(c.Target), []byte(c.from)
	out.Database, out.Folded, out.Owner = c.Database, c.Folded, StoredOwner(c.Owner)
	out.Xattrs, out.Link = StoredXattrs(c.Xattrs), []byte(c.Link)
	var end int64
	for _, part := range c.content.merged() {
		number, skip := uint64(0), int64(0)
		if !part.isHole() {
			number, skip = e.piece(*part.source), part.skip
		}
		out.Extents = append(out.Extents, uint64(part.offset-end), uint64(part.length), number, uint64(skip))
		end = part.end()
	}
	end = 0
	for _, window := range c.sums.merged() {
		out.Windows, out.Sums = append(out.Windows, uint64(window.offset-end)), append(out.Sums, window.source)
		end = window.end()
	}
	return out
}

func (e *indexEncoder) piece(p piece) uint64 {
	if number, known := e.numbers[p]; known {
		return number
	}
	place, known := e.places[p.in.key]
	if !known {
		e.objects = append(e.objects, p.in)
		place = uint32(len(e.objects))
		e.places[p.in.key] = place
	}
	e.body.Pieces = append(e.body.Pieces, &stored.Piece{
		Object: place, Offset: uint64(p.at), StoredSize: uint32(p.stored), Size: uint32(p.size), Number: p.number,
	})
	e.numbers[p] = uint64(len(e.body.Pieces))
	return e.numbers[p]
}

func (h *History) readIndex(ctx context.Context, o *object) (*index, error) {
	e := &envelope{object: o}
	body, err := h.readBody(ctx, e)
	if err != nil {
		return nil, err
	}
	decode := decodeIndex
	if e.format == 1 {
		decode = decodeIndex1
	}
	x, err := decode(body, e)
	if err != nil {
		return nil, damaged(o.key, "its index is malformed: %v", err)
	}
	for _, c := range x.changes {
		if err := c.validate(); err != nil {
			return nil, damaged(o.key, "%q: %v", c.Path, err)
		}
	}
	return x, nil
}

func decodeIndex(body []byte, e *envelope) (*index, error) {
	var in stored.Index
	if err := proto.Unmarshal(body, &in); err != nil {
		return nil, err
	}
	pieces := make([]*piece, len(in.Pieces))
	for i, p := range in.Pieces {
		if int(p.Object) > len(e.objects) || p.Size > maxPiece || p.Offset >= EndOfFile {
			return nil, errOutOfRange
		}
		pieces[i] = &piece{in: e.object, at: e.dataAt() + int64(p.Offset), stored: int64(p.StoredSize), size: int64(p.Size), number: p.Number}
		if p.Object > 0 {
			pieces[i].in, pieces[i].at = e.objects[p.Object-1], int64(p.Offset)
		}
		if pieces[i].at+pieces[i].stored > pieces[i].in.size {
			return nil, errOutOfRange
		}
	}
	x := &index{format: e.format, meta: ReadMeta(in.Meta)}
	x.changes = make([]change, len(in.Changes))
	for i, c := range in.Changes {
		decoded, err := decodeChange(c, pieces)
		if err != nil {
			return nil, err
		}
		x.changes[i], in.Changes[i] = decoded, nil
	}
	return x, nil
}

var errOutOfRange = errors.New("a number is out of range")

func decodeChange(in *stored.Change, pieces []*piece) (change, error) {
	xattrs, err := ReadXattrs(in.Xattrs)
	if err != nil {
		return change{}, err
	}
	it := &item{Entry: Entry{
		Path: string(in.Path), Kind: readKinds[in.Kind], Mode: FileMode(in.Mode), ModTime: readTime(in.Modified),
		Size: int64(in.Size), Target: string(in.Target), Database: in.Database, Folded: in.Folded, Owner: ReadOwner(in.Owner),
		Xattrs: xattrs, Link: string(in.Link),
	}}
	if in.Owner != nil && !it.Owner.Valid {
		return change{}, errOutOfRange
	}
	content, err := decodeExtents(in.Extents, pieces, it.Size)
	if err != nil || len(in.Windows) != len(in.Sums) {
		return change{}, errOutOfRange
	}
	sums := make([]extent[uint64], len(in.Sums))
	var end int64
	for i, gap := range in.Windows {
		if gap >= uint64(EndOfFile-end) {
			return change{}, errOutOfRange
		}
		sums[i] = extent[uint64]{offset: end + int64(gap), length: 1, source: in.Sums[i]}
		end = sums[i].end()
	}
	it.content, it.sums = it.content.with(content), it.sums.with(sums)
	return change{item: it, remove: in.Kind == stored.Kind_KIND_REMOVED, from: string(in.From)}, nil
}

func decodeExtents(numbers []uint64, pieces []*piece, size int64) (extents []extent[*piece], err error) {
	var end int64
	for ; len(numbers) >= 4; numbers = numbers[4:] {
		gap, length, number, skip := numbers[0], numbers[1], numbers[2], numbers[3]
		if max(gap, length, skip) >= EndOfFile || length == 0 || number > uint64(len(pieces)) {
			return nil, errOutOfRange
		}
		e := extent[*piece]{offset: end + int64(gap), length: int64(length), skip: int64(skip)}
		if number > 0 {
			e.source = pieces[number-1]
		}
		if e.end() > size || !e.isHole() && (e.skip+e.length > e.source.size || e.offset%blocks.Size != 0) {
			return nil, errOutOfRange
		}
		extents, end = append(extents, e), e.end()
	}
	if len(numbers) > 0 {
		return nil, errOutOfRange
	}
	return extents, nil
}
