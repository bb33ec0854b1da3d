package history

import (
	"crypto/cipher"
	"crypto/sha256"
	"encoding/binary"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// maxPiece bounds a piece before compression, and so what must be fetched to read one block.
	maxPiece = 1 << 20
	// maxUnpacked bounds an index. That is some ten million entries.
	maxUnpacked = 1 << 30
)

// The options are constant, so neither constructor can fail.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(maxPiece),
			zstd.WithEncoderCRC(false), zstd.WithLowerEncoderMem(true), zstd.WithZeroFrames(true))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxUnpacked))
		return decoder
	})
)

func compress(plain, to []byte) []byte { return compressor().EncodeAll(plain, to) }

func decompress(packed, to []byte) ([]byte, error) { return decompressor().DecodeAll(packed, to) }

// label binds a piece's encryption to its place in its object.
func (p *piece) label() []byte { return binary.BigEndian.AppendUint32(nil, p.number) }

// unpack checks a piece's stored bytes, which it may overwrite, and returns its content.
// That lies in room, which must be long enough.
func (p *piece) unpack(aead cipher.AEAD, data, room []byte) ([]byte, error) {
	if p.sum != nil {
		if sha256.Sum256(data) != *p.sum {
			return nil, p.mismatch()
		}
		return append(room[:0], data...), nil
	}
	packed, err := aead.Open(data[:0], nil, data, p.label())
	if err != nil {
		return nil, p.mismatch()
	}
	plain, err := decompress(packed, room[:0])
	if err != nil || int64(len(plain)) != p.size {
		return nil, p.mismatch()
	}
	return plain, nil
}

func (p *piece) mismatch() error {
	return damaged(p.in.key, "the %d bytes at offset %d do not match their checksum", p.stored, p.at)
}
