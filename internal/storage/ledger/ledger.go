package ledger

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"

	"torpor/internal/core/fault"
	"torpor/internal/machine/crypt"
	"torpor/internal/storage/store"
)

// Prefix is the ledger's folder in a store.
const Prefix = "usage/"

const (
	batchesPrefix = Prefix + "batches/"
	tablesPrefix  = Prefix + "tables/"
	indexPrefix   = Prefix + "index/"

	// format is the first byte of each object, before encryption.
	format    = 1
	maxObject = 256 << 20
	// chunkBytes is the size of records at which a batch or a chunk is cut.
	chunkBytes = 256 << 10
)

var errDamaged = fault.New(fault.DataDamaged, "it is damaged")

// isLost reports whether the store answered, and has no usable object.
func isLost(err error) bool { return errors.Is(err, store.ErrNotFound) || errors.Is(err, errDamaged) }

// Ledger is the usage in one store. It is safe for concurrent use, also by several nodes.
type Ledger struct {
	store store.Store
	key   crypt.Key
}

// New returns the ledger in s, which is encrypted under key.
func New(s store.Store, key crypt.Key) *Ledger { return &Ledger{store: s, key: key} }

// The options are constant, so neither constructor can fail.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(64<<10), zstd.WithLowerEncoderMem(true))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxObject))
		return decoder
	})
)

func (l *Ledger) put(ctx context.Context, key string, plain []byte) error {
	err := l.store.Put(ctx, key, l.key.Encrypt(key, compressor().EncodeAll(plain, []byte{format})))
	if err != nil {
		return fmt.Errorf("write %s: %w", key, err)
	}
	return nil
}

func (l *Ledger) get(ctx context.Context, key string) ([]byte, error) {
	stored, err := store.Read(ctx, l.store, key, 0, maxObject)
	if err == nil {
		stored, err = l.decode(key, stored)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s in the store: %w", key, err)
	}
	return stored, nil
}

func (l *Ledger) decode(key string, stored []byte) ([]byte, error) {
	compressed, err := l.key.Decrypt(key, stored)
	switch {
	case errors.Is(err, crypt.ErrNewer):
		return nil, err
	case len(compressed) == 0:
		// A node has proved its key before it uses the store, so an object under another is damage too.
		return nil, errDamaged
	case compressed[0] > format:
		return nil, fault.New(fault.Conflict, "it has format %d, and this version reads up to format %d; upgrade Torpor", compressed[0], format)
	}
	plain, err := decompressor().DecodeAll(compressed[1:], nil)
	if err != nil {
		return nil, errDamaged
	}
	return plain, nil
}
