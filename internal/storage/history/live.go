package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/storage/store"
)

const maxLiveSize = 1 << 20

// Live says where an epoch came from, and when it began to serve.
type Live struct {
	From  claim.Position
	Cause string
	Time  time.Time
}

// MarkLive records that the epoch is, or once was, the host's source.
func (h *History) MarkLive(ctx context.Context, epoch uint64, live Live) error {
	var e encoder
	e.uint(live.From.Epoch)
	e.uint(live.From.Round)
	e.text(live.Cause)
	e.time(live.Time)
	key := h.epochPrefix(epoch) + liveName
	return h.put(ctx, key, wrap(key, nil, e, nil))
}

// readLive returns nil for an epoch that has no record.
func (h *History) readLive(ctx context.Context, epoch uint64) (*Live, error) {
	key := h.epochPrefix(epoch) + liveName
	reader, err := h.repo.store.Get(ctx, key, 0, -1)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", key, err)
	}
	defer func() { _ = reader.Close() }()
	data, err := io.ReadAll(io.LimitReader(reader, maxLiveSize))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", key, err)
	}
	e := &envelope{object: &object{key: key, size: int64(len(data))}, start: data}
	body, err := h.readBody(ctx, epoch, e)
	if err != nil {
		return nil, err
	}
	d := decoder{rest: body}
	live := &Live{From: claim.Position{Epoch: d.uint(), Round: d.uint()}, Cause: d.text(), Time: d.time()}
	if !d.done() {
		return nil, damaged(key, "it is malformed")
	}
	return live, nil
}

// LastEpoch returns the highest epoch that anything was uploaded under, or zero.
func (h *History) LastEpoch(ctx context.Context) (uint64, error) {
	epochs, err := h.epochs(ctx)
	if len(epochs) == 0 {
		return 0, err
	}
	return epochs[0], nil
}

// LastLive returns the highest epoch that has a live record, or zero. A record
// that cannot be understood counts: skipping it would give older data.
func (h *History) LastLive(ctx context.Context) (epoch uint64, err error) {
	epochs, err := h.epochs(ctx)
	if err != nil {
		return 0, err
	}
	for _, epoch := range epochs {
		switch live, err := h.readLive(ctx, epoch); {
		case live != nil || errors.Is(err, ErrDamaged) || errors.Is(err, ErrNewer):
			return epoch, nil
		case err != nil:
			return 0, err
		}
	}
	return 0, nil
}

// epochs returns the epochs that have a folder, newest first.
func (h *History) epochs(ctx context.Context) ([]uint64, error) {
	names, err := h.repo.store.Folders(ctx, h.prefix())
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", h.prefix(), err)
	}
	var epochs []uint64
	for i := len(names) - 1; i >= 0; i-- {
		if epoch, err := strconv.ParseUint(names[i], 16, 64); err == nil && len(names[i]) == 16 {
			epochs = append(epochs, epoch)
		}
	}
	return epochs, nil
}
