package catalog

import (
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"

	"torpor/internal/machine/crypt"
)

// maxStoredPart leaves space for content that does not compress.
const maxStoredPart = partSize + 64<<10

// The options are constant, so neither constructor can fail.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(2), zstd.WithWindowSize(1<<20), zstd.WithLowerEncoderMem(true))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(partSize))
		return decoder
	})
)

// encodePart binds a part to its key, so that it counts in no other build or place.
func (c *Catalog) encodePart(key string, plain []byte) []byte {
	return c.key.Encrypt(key, compressor().EncodeAll(plain, nil))
}

func (c *Catalog) decodePart(key string, stored []byte) ([]byte, error) {
	compressed, err := c.key.Decrypt(key, stored)
	if errors.Is(err, crypt.ErrDamaged) {
		return nil, damagedBuild(key, "it does not decrypt")
	}
	if err != nil {
		return nil, fmt.Errorf("%s in the store: %w", key, err)
	}
	plain, err := decompressor().DecodeAll(compressed, nil)
	if err != nil {
		return nil, damagedBuild(key, "it does not decompress")
	}
	return plain, nil
}
