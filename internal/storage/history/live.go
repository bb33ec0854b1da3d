package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"torpor/internal/core/claim"
	"torpor/internal/storage/store"
	"torpor/messages/stored"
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
	key := h.epochPrefix(epoch) + liveName
	body := &stored.Live{FromEpoch: live.From.Epoch, FromRound: live.From.Round, Cause: live.Cause, Began: storedTime(live.Time)}
	data, err := h.wrap(key, nil, body, nil)
	if err != nil {
		return err
	}
	return h.put(ctx, key, data)
}

func decodeLive(body []byte) (*Live, error) {
	var live stored.Live
	if err := proto.Unmarshal(body, &live); err != nil {
		return nil, err
	}
	return &Live{From: claim.Position{Epoch: live.FromEpoch, Round: live.FromRound}, Cause: live.Cause, Time: readTime(live.Began)}, nil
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
	body, err := h.readBody(ctx, e)
	if err != nil {
		return nil, err
	}
	decode := decodeLive
	if e.format == 1 {
		decode = decodeLive1
	}
	live, err := decode(body)
	if err != nil {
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

// LastEpochFrom is LastEpoch, but returns no less than floor. It makes one listing,
// of the later epochs alone, so its cost does not grow with the epochs that are kept.
func (h *History) LastEpochFrom(ctx context.Context, floor uint64) (uint64, error) {
	// The slash of an epoch's own keys sorts before the zero.
	after := strings.TrimSuffix(h.epochPrefix(floor), "/") + "0"
	for listed, err := range h.repo.store.List(ctx, h.prefix(), after) {
		if err != nil {
			return 0, fmt.Errorf("list %s: %w", h.prefix(), err)
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(listed.Key, h.prefix()), "/")
		if epoch, ok := parseEpoch(name); ok {
			floor = max(floor, epoch)
		}
	}
	return floor, nil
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
		if epoch, ok := parseEpoch(names[i]); ok {
			epochs = append(epochs, epoch)
		}
	}
	return epochs, nil
}
