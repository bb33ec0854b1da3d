package history

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
)

const (
	magic         = "TRPH"
	formatVersion = 1
	// The preamble is the same in every version, so that a flipped bit is never
	// taken for a newer format: magic, version, the head's length, a checksum.
	sumOffset    = 12
	preambleSize = sumOffset + sha256.Size
	// firstRead is enough for the whole index of most rounds.
	firstRead = 16 << 10
)

// envelope is an object without its data. The head has a checksum of its own,
// so that finding the packs in use does not read whole manifests.
type envelope struct {
	*object
	packs    []*object
	bodyAt   int64
	bodySize int64
	bodySum  [sha256.Size]byte
	// start is as much of the object as has been read.
	start []byte
}

func (e *envelope) dataAt() int64 { return e.bodyAt + e.bodySize }

// wrap returns the bytes of the object at key. The key contains the incarnation,
// the epoch and the round, so an object is valid in one place only.
func wrap(key string, packs []*object, body, data []byte) []byte {
	var head encoder
	head.text(key)
	head.count(len(body))
	head.sum(sha256.Sum256(body))
	head.count(len(data))
	head.count(len(packs))
	for _, pack := range packs {
		head.text(nameOf(pack.key))
		head.size(pack.size)
	}
	lead := binary.BigEndian.AppendUint32([]byte(magic), formatVersion)
	lead = binary.BigEndian.AppendUint32(lead, uint32(len(head)))
	sum := sha256.Sum256(slices.Concat(lead, head))
	return slices.Concat(lead, sum[:], head, body, data)
}

// readHead checks the head of e's object, and fills in e from it.
func (h *History) readHead(ctx context.Context, epoch uint64, e *envelope) error {
	if err := h.readTo(ctx, e, preambleSize); err != nil {
		return err
	}
	e.bodyAt = preambleSize + int64(binary.BigEndian.Uint32(e.start[8:]))
	if err := h.readTo(ctx, e, e.bodyAt); err != nil {
		return err
	}
	head := e.start[preambleSize:e.bodyAt]
	sum := sha256.Sum256(slices.Concat(e.start[:sumOffset], head))
	version := binary.BigEndian.Uint32(e.start[4:])
	if string(e.start[:4]) != magic || version == 0 || !slices.Equal(sum[:], e.start[sumOffset:preambleSize]) {
		return damaged(e.key, "its checksum does not match")
	}
	if version > formatVersion {
		return fmt.Errorf("%s was %w: it has format %d, and this node reads up to %d; upgrade this node",
			e.key, ErrNewer, version, formatVersion)
	}

	d := decoder{rest: head}
	key := d.text()
	e.bodySize, e.bodySum = d.size(), d.sum()
	size := e.dataAt() + d.size()
	for range d.count() {
		name := d.text()
		if !packName.MatchString(name) {
			d.fail()
			break
		}
		e.packs = append(e.packs, parseKey(packName, h.epochPrefix(epoch)+packsFolder+name, d.size()))
	}
	switch {
	case !d.done():
		return damaged(e.key, "its head is malformed")
	case key != e.key:
		return damaged(e.key, "it was written as %q", key)
	case size != e.size:
		return damaged(e.key, "it has %d bytes instead of %d", e.size, size)
	}
	return nil
}

// readBody does what readHead does, and then returns the checked body.
func (h *History) readBody(ctx context.Context, epoch uint64, e *envelope) ([]byte, error) {
	if err := h.readHead(ctx, epoch, e); err != nil {
		return nil, err
	}
	if err := h.readTo(ctx, e, e.dataAt()); err != nil {
		return nil, err
	}
	body := e.start[e.bodyAt:e.dataAt()]
	if sha256.Sum256(body) != e.bodySum {
		return nil, damaged(e.key, "its checksum does not match")
	}
	return body, nil
}

// readTo extends e.start to at least end bytes.
func (h *History) readTo(ctx context.Context, e *envelope, end int64) error {
	have := int64(len(e.start))
	if end <= have {
		return nil
	}
	if end > e.size {
		return damaged(e.key, "it ends before its index does")
	}
	more, err := h.read(ctx, e.object, have, min(max(end, firstRead), e.size)-have)
	if have == 0 {
		e.start = more
	} else {
		e.start = append(e.start, more...)
	}
	return err
}
