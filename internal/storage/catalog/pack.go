package catalog

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"torpor/internal/core/fault"
	"torpor/internal/machine/ident"
	"torpor/internal/storage/build"
	"torpor/internal/storage/store"
)

// ContentsPrefix is the folder of the store that contains the packs of builds' files.
const ContentsPrefix = "contents/"

const (
	// A content is stored in pieces of pieceSize, and a last one that may be shorter.
	pieceSize = 1 << 20
	// A pack has at most packSize bytes of content, in at most packPieces pieces.
	packSize   = partSize
	packPieces = 1 << 14
	// An index has, for each piece, its content's hash and size, and its number.
	indexRow = sha256.Size + 8 + 4
	// packsAtOnce is how many packs one job reads or writes at a time.
	packsAtOnce = 4
)

// A pack's name ends in the length of its index, so that one read gets that.
var packName = regexp.MustCompile(`^[a-z0-9]+-([0-9]{1,7})$`)

// scopeOf names an app in the store's keys. Contents are shared only within a scope.
func scopeOf(app string) string {
	sum := sha256.Sum256([]byte(app))
	return hex.EncodeToString(sum[:scopeLength/2])
}

const scopeLength = 32

func packFolder(scope string) string { return ContentsPrefix + scope + "/" }

// piece is a part of a content.
type piece struct {
	content build.Content
	number  uint32
}

func (p piece) size() int { return int(min(pieceSize, p.content.Size-int64(p.number)*pieceSize)) }

func piecesOf(content build.Content) []piece {
	pieces := make([]piece, (content.Size+pieceSize-1)/pieceSize)
	for i := range pieces {
		pieces[i] = piece{content, uint32(i)}
	}
	return pieces
}

// pack is an object with an index, and then the pieces that the index lists. It never changes, and its key is never used again.
type pack struct {
	key         string
	indexLength int64
	pieces      []piece
}

func indexPurpose(folder string) string { return folder + "index" }

// readIndex fills p.pieces.
func (c *Catalog) readIndex(ctx context.Context, folder string, p *pack) error {
	stored, err := store.Read(ctx, c.store, p.key, 0, p.indexLength)
	if err != nil {
		return err
	}
	rows, err := c.decodePart(indexPurpose(folder), stored)
	if err != nil {
		return err
	}
	for ; len(rows) >= indexRow; rows = rows[indexRow:] {
		content := build.Content{Hash: build.Hash(rows), Size: int64(binary.BigEndian.Uint64(rows[sha256.Size:]))}
		p.pieces = append(p.pieces, piece{content, binary.BigEndian.Uint32(rows[sha256.Size+8:])})
	}
	return nil
}

// readPack returns the bytes of each of a pack's pieces. It marks a pack whose data is damaged.
func (c *Catalog) readPack(ctx context.Context, p *pack) (map[piece][]byte, error) {
	stored, err := store.Read(ctx, c.store, p.key, p.indexLength, maxStoredPart)
	if err != nil {
		return nil, err
	}
	data, err := c.decodePart(p.key, stored)
	if err != nil {
		// The index was readable, so even a wrong key or format in the data's header is damage.
		return nil, c.markDamaged(ctx, p, "its data does not decode")
	}
	pieces := make(map[piece][]byte, len(p.pieces))
	for _, part := range p.pieces {
		if part.size() <= 0 || part.size() > len(data) {
			return nil, c.markDamaged(ctx, p, "it does not match its index")
		}
		pieces[part], data = data[:part.size()], data[part.size():]
	}
	return pieces, nil
}

// packIndex says where the pieces of one app's contents are.
type packIndex struct {
	packs []*pack
	where map[piece]*pack
	// marked has the key of each pack with a marker. The pack itself may be gone.
	marked map[string]bool
}

// locate chooses a pack for each piece: an unmarked one before a marked one, and last one whose key is in failed.
func (x *packIndex) locate(failed map[string]bool) {
	rank := func(p *pack) int {
		switch {
		case failed[p.key]:
			return 2
		case x.marked[p.key]:
			return 1
		}
		return 0
	}
	for _, p := range x.packs {
		for _, part := range p.pieces {
			if chosen := x.where[part]; chosen == nil || rank(p) <= rank(chosen) {
				x.where[part] = p
			}
		}
	}
}

func (x *packIndex) has(content build.Content) bool {
	for _, part := range piecesOf(content) {
		if x.where[part] == nil {
			return false
		}
	}
	return true
}

// index reads the indexes of a scope's packs. It leaves out a pack whose index is damaged, so that a deploy stores its contents again.
func (c *Catalog) index(ctx context.Context, scope string) (x *packIndex, err error) {
	for range tries {
		x, err = c.indexOnce(ctx, packFolder(scope))
		if !errors.Is(err, store.ErrNotFound) {
			return x, err
		}
	}
	return nil, errSwept
}

func (c *Catalog) indexOnce(ctx context.Context, folder string) (*packIndex, error) {
	names, err := c.names(ctx, folder, packOrMarker)
	if err != nil {
		return nil, err
	}
	known := map[string]*pack{}
	if last := c.lastIndex.Load(); last != nil {
		for _, p := range last.packs {
			known[p.key] = p
		}
	}
	x := &packIndex{where: map[piece]*pack{}, marked: map[string]bool{}}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(4 * packsAtOnce)
	for _, name := range names {
		if key, isMarker := strings.CutSuffix(folder+name, markerSuffix); isMarker {
			x.marked[key] = true
			continue
		}
		p := known[folder+name]
		if p == nil || p.pieces == nil {
			length, _ := strconv.ParseInt(packName.FindStringSubmatch(name)[1], 10, 64) // The pattern admits only numbers that fit.
			p = &pack{key: folder + name, indexLength: length}
			reads.Go(func() error {
				if err := c.readIndex(ctx, folder, p); fault.CodeOf(err) != fault.DataDamaged {
					return err
				}
				return nil
			})
		}
		x.packs = append(x.packs, p)
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	x.locate(nil)
	c.lastIndex.Store(&packIndex{packs: x.packs})
	return x, nil
}

// packer writes pieces to new packs of one scope, several packs at a time. End it with finish.
type packer struct {
	catalog     *Catalog
	ctx         context.Context
	folder      string
	writes      *errgroup.Group
	index, data []byte
}

func (c *Catalog) newPacker(ctx context.Context, scope string) *packer {
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(packsAtOnce)
	return &packer{catalog: c, ctx: ctx, folder: packFolder(scope), writes: writes}
}

// add fails once an earlier pack has failed.
func (p *packer) add(part piece, data []byte) error {
	if len(p.data)+len(data) > packSize || len(p.index) == packPieces*indexRow {
		p.flush()
	}
	p.index = append(p.index, part.content.Hash[:]...)
	p.index = binary.BigEndian.AppendUint64(p.index, uint64(part.content.Size))
	p.index = binary.BigEndian.AppendUint32(p.index, part.number)
	p.data = append(p.data, data...)
	return context.Cause(p.ctx)
}

func (p *packer) flush() {
	index, data := p.index, p.data
	if len(index) == 0 {
		return
	}
	p.index, p.data = nil, make([]byte, 0, len(data))
	p.writes.Go(func() error {
		object := p.catalog.encodePart(indexPurpose(p.folder), index)
		key := fmt.Sprintf("%s%s-%d", p.folder, ident.New(), len(object))
		return p.catalog.store.Put(p.ctx, key, append(object, p.catalog.encodePart(key, data)...))
	})
}

// finish writes the last pack unless the work has failed, and waits for all.
func (p *packer) finish(failure error) error {
	if failure == nil {
		p.flush()
	}
	if err := p.writes.Wait(); err != nil {
		return err
	}
	return failure
}
