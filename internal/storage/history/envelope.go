package history

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"torpor/internal/machine/crypt"
	"torpor/messages/stored"
)

const (
	magic         = "TRPH"
	formatVersion = 2
	// The preamble is the same in every version, so that a flipped bit is never
	// taken for a newer format: magic, version, the head's length, a checksum.
	sumOffset    = 12
	preambleSize = sumOffset + sha256.Size
	// firstRead is enough for the whole index of most rounds.
	firstRead = 16 << 10
)

// envelope is an object without its data. The head has a checksum of its own,
// so that finding the objects in use does not read whole manifests.
type envelope struct {
	*object
	format uint32
	// objects are the others in which the body's pieces lie.
	objects  []*object
	bodyAt   int64
	bodySize int64
	// bodySum checks the body in format 1, and keyID names the cluster key in format 2.
	bodySum [sha256.Size]byte
	keyID   []byte
	// start is as much of the object as has been read.
	start []byte
}

func (e *envelope) dataAt() int64 { return e.bodyAt + e.bodySize }

// wrap returns the bytes of the object at key. The key contains the incarnation,
// the epoch and the round, so an object is valid in one place only.
func (h *History) wrap(key string, objects []*object, body proto.Message, data []byte) ([]byte, error) {
	plain, err := proto.Marshal(body)
	if err != nil {
		return nil, err
	}
	if len(plain) > maxUnpacked {
		return nil, fmt.Errorf("%s would list more than can be read back; the host has too many files", key)
	}
	packed, aead := compress(plain, nil), h.repo.key.Cipher(key)
	message := &stored.Head{Key: key, KeyId: h.repo.keyID(), BodySize: uint64(len(packed) + aead.Overhead()), DataSize: uint64(len(data))}
	for _, o := range objects {
		message.Objects = append(message.Objects, &stored.Object{Name: strings.TrimPrefix(o.key, h.prefix()), Size: uint64(o.size)})
	}
	head, err := proto.Marshal(message)
	if err != nil {
		return nil, err
	}
	lead := binary.BigEndian.AppendUint32([]byte(magic), formatVersion)
	lead = binary.BigEndian.AppendUint32(lead, uint32(len(head)))
	sum := sha256.Sum256(slices.Concat(lead, head))
	return slices.Concat(lead, sum[:], head, aead.Seal(nil, nil, packed, head), data), nil
}

// readHead checks the head of e's object, and fills in e from it.
func (h *History) readHead(ctx context.Context, e *envelope) error {
	if err := h.readTo(ctx, e, preambleSize); err != nil {
		return err
	}
	e.bodyAt = preambleSize + int64(binary.BigEndian.Uint32(e.start[8:]))
	if err := h.readTo(ctx, e, e.bodyAt); err != nil {
		return err
	}
	head := e.start[preambleSize:e.bodyAt]
	sum := sha256.Sum256(slices.Concat(e.start[:sumOffset], head))
	e.format = binary.BigEndian.Uint32(e.start[4:])
	if string(e.start[:4]) != magic || e.format == 0 || !slices.Equal(sum[:], e.start[sumOffset:preambleSize]) {
		return damaged(e.key, "its checksum does not match")
	}
	if e.format > formatVersion {
		return fmt.Errorf("%s was %w: it has format %d, and this node reads up to %d; upgrade this node",
			e.key, ErrNewer, e.format, formatVersion)
	}
	decode := h.decodeHead
	if e.format == 1 {
		decode = decodeHead1
	}
	key, dataSize, err := decode(head, e)
	switch {
	case err != nil:
		return damaged(e.key, "its head is malformed")
	case key != e.key:
		return damaged(e.key, "it was written as %q", key)
	case e.dataAt()+dataSize != e.size:
		return damaged(e.key, "it has %d bytes instead of %d", e.size, e.dataAt()+dataSize)
	}
	return nil
}

// decodeHead fills in e, and returns the key and the size of the data that the head states.
func (h *History) decodeHead(data []byte, e *envelope) (key string, dataSize int64, err error) {
	var head stored.Head
	if err := proto.Unmarshal(data, &head); err != nil {
		return "", 0, err
	}
	if max(head.BodySize, head.DataSize) >= EndOfFile {
		return "", 0, errOutOfRange
	}
	e.bodySize, e.keyID = int64(head.BodySize), head.KeyId
	for _, named := range head.Objects {
		o := h.parseObject(h.prefix()+named.Name, int64(named.Size))
		if o == nil || o.isBase() || named.Size >= EndOfFile {
			return "", 0, errMalformed
		}
		e.objects = append(e.objects, o)
	}
	return head.Key, int64(head.DataSize), nil
}

// readBody does what readHead does, and then returns the checked body.
func (h *History) readBody(ctx context.Context, e *envelope) ([]byte, error) {
	if err := h.readHead(ctx, e); err != nil {
		return nil, err
	}
	if err := h.readTo(ctx, e, e.dataAt()); err != nil {
		return nil, err
	}
	head, body := e.start[preambleSize:e.bodyAt], e.start[e.bodyAt:e.dataAt()]
	if e.format == 1 {
		if sha256.Sum256(body) != e.bodySum {
			return nil, damaged(e.key, "its checksum does not match")
		}
		return body, nil
	}
	if !bytes.Equal(e.keyID, h.repo.keyID()) {
		return nil, fmt.Errorf("%s: %w", e.key, crypt.ErrWrongKey)
	}
	packed, err := h.repo.key.Cipher(e.key).Open(nil, nil, body, head)
	if err == nil {
		body, err = decompress(packed, nil)
	}
	if err != nil {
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
