package history

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"

	"torpor/internal/core/fault"
	"torpor/internal/machine/crypt"
	"torpor/internal/storage/blocks"
	"torpor/internal/storage/store"
)

var (
	// ErrDamaged says that the store answers, but an object is missing, corrupt
	// or misplaced. Trying again does not help.
	ErrDamaged = errors.New("stored data is damaged")
	// ErrNewer says that an intact object has a format that this version cannot read.
	ErrNewer = errors.New("written by a newer version of Torpor")
)

func damaged(key, format string, args ...any) error {
	return fmt.Errorf("%w: %s: %s", ErrDamaged, key, fault.Excerpt(fmt.Sprintf(format, args...)))
}

// Repository contains the histories of all hosts in one store. Pins work only among
// the histories of one Repository, so a process has one per store.
type Repository struct {
	store   store.Store
	scratch string
	key     crypt.Key
	keyID   func() []byte
	// packSlots bounds the memory of all uploads.
	packSlots *semaphore.Weighted

	mu   sync.Mutex
	busy map[string]*locks
}

// locks exists only while an incarnation is pinned or being tidied.
type locks struct {
	users int
	// pins is locked shared by each pin, and exclusively by a delete.
	pins sync.RWMutex
	// turn is full while Tidy, Erase or EraseEpochs runs.
	turn chan struct{}
}

// NewRepository returns the histories in s, which are encrypted under key. Compaction puts temporary files in scratchDir.
func NewRepository(s store.Store, key crypt.Key, scratchDir string) *Repository {
	return &Repository{
		store: s, scratch: scratchDir, key: key, keyID: sync.OnceValue(key.ID),
		packSlots: semaphore.NewWeighted(packsPerNode), busy: map[string]*locks{},
	}
}

// In returns the histories in another store of the same cluster.
func (repo *Repository) In(s store.Store) *Repository {
	return NewRepository(s, repo.key, repo.scratch)
}

// Incarnations returns those that have any data in the store, sorted.
func (repo *Repository) Incarnations(ctx context.Context) ([]string, error) {
	names, err := repo.store.Folders(ctx, hostsFolder)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", hostsFolder, err)
	}
	return names, nil
}

// History is the stored data of one incarnation. It is safe for concurrent use.
type History struct {
	repo        *Repository
	incarnation string
	hasher      blocks.Hasher
}

// History returns a handle, without any store call.
func (repo *Repository) History(incarnation string) *History {
	return &History{repo: repo, incarnation: incarnation, hasher: blocks.NewHasher(incarnation)}
}

// Hasher returns what the checksums of the history's files are made with.
func (h *History) Hasher() blocks.Hasher { return h.hasher }

func (h *History) borrowLocks() (borrowed *locks, giveBack func()) {
	h.repo.mu.Lock()
	defer h.repo.mu.Unlock()
	borrowed = h.repo.busy[h.incarnation]
	if borrowed == nil {
		borrowed = &locks{turn: make(chan struct{}, 1)}
		h.repo.busy[h.incarnation] = borrowed
	}
	borrowed.users++
	return borrowed, func() {
		h.repo.mu.Lock()
		defer h.repo.mu.Unlock()
		borrowed.users--
		if borrowed.users == 0 {
			delete(h.repo.busy, h.incarnation)
		}
	}
}

// Pin keeps Tidy from deleting anything of this incarnation until release is
// called. It waits for a delete that is under way. Pin before loading a point.
func (h *History) Pin() (release func()) {
	borrowed, giveBack := h.borrowLocks()
	borrowed.pins.RLock()
	return sync.OnceFunc(func() {
		borrowed.pins.RUnlock()
		giveBack()
	})
}
