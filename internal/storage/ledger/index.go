package ledger

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"torpor/internal/machine/ident"
	"torpor/internal/storage/store"
	"torpor/messages/stored"
)

// begunSuffix ends the key of the empty marker that a fold writes first.
const begunSuffix = ".begun"

// folds is a listing of the markers and the indexes, in order. A fold's id is its number and a random part.
type folds []string

// listFolds lists until two listings agree, since one alone can miss both an object and its replacement.
func (l *Ledger) listFolds(ctx context.Context) (folds, error) {
	last, err := store.Keys(ctx, l.store, indexPrefix)
	for err == nil {
		var again []string
		again, err = store.Keys(ctx, l.store, indexPrefix)
		if slices.Equal(last, again) {
			break
		}
		last = again
	}
	return last, err
}

func foldOf(key string) string {
	return strings.TrimSuffix(strings.TrimPrefix(key, indexPrefix), begunSuffix)
}

// latest returns the id of the highest fold that has begun, or "".
func (f folds) latest() string {
	if len(f) == 0 {
		return ""
	}
	return foldOf(f[len(f)-1])
}

// finished returns the id of the highest fold that has written its index, or "".
func (f folds) finished() string {
	for _, key := range slices.Backward(f) {
		if !strings.HasSuffix(key, begunSuffix) {
			return foldOf(key)
		}
	}
	return ""
}

// nextID returns an id above all that are listed.
func (f folds) nextID() string {
	digits, _, _ := strings.Cut(f.latest(), "-")
	number, _ := strconv.ParseUint(digits, 16, 64) // no fold counts as zero
	return fmt.Sprintf("%016x-%s", number+1, ident.New())
}

// readIndex returns an empty index for the id "". The maps are never nil.
func (l *Ledger) readIndex(ctx context.Context, id string) (*stored.UsageIndex, error) {
	index := &stored.UsageIndex{Writers: map[string]*stored.UsageWriter{}, Retired: map[string]int64{}}
	if id == "" {
		return index, nil
	}
	data, err := l.get(ctx, indexPrefix+id)
	if err != nil {
		return nil, err
	}
	if (proto.UnmarshalOptions{Merge: true}).Unmarshal(data, index) != nil {
		return nil, fmt.Errorf("read %s in the store: %w", indexPrefix+id, errDamaged)
	}
	return index, nil
}

func (l *Ledger) writeIndex(ctx context.Context, id string, index *stored.UsageIndex) error {
	data, err := proto.Marshal(index)
	if err != nil {
		return err
	}
	return l.put(ctx, indexPrefix+id, data)
}
