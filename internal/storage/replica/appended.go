package replica

import (
	"torpor/internal/machine/openfiles"
	"torpor/internal/storage/blocks"
)

// minAppended is the size below which a whole comparison costs no more than the shortcut's proof.
const minAppended = blocks.WindowSize

// appended is the shortcut for a file that every writer has open with O_APPEND.
// It is the evidence from the last read: the bytes that each process had written anywhere by then.
//
// Such a writer can change old bytes only by truncating the file and filling it again,
// which raises the same event as an append. To refill n bytes, the processes must write n bytes.
// So the file is unchanged up to its old size, less all that they have written since.
type appended struct{ written map[int]uint64 }

// appendEvidence returns nil unless the shortcut may serve for the file's next change.
func appendEvidence(size int64, use openfiles.Use, open openfiles.Snapshot) *appended {
	if size < minAppended || use != (openfiles.Use{Appends: true}) || open.Written == nil {
		return nil
	}
	return &appended{written: open.Written}
}

// ranges returns what may have changed of a file that had oldSize and has size. It reports false if it cannot tell.
func (before *appended) ranges(now *appended, why reason, oldSize, size int64) ([]span, bool) {
	// A writer that has come and gone may have had the file open in any way.
	if now == nil || why&(closed|renamed) != 0 || size <= oldSize {
		return nil, false
	}
	var since uint64
	for pid, written := range now.written {
		if written < before.written[pid] {
			return nil, false
		}
		since += written - before.written[pid]
	}
	for pid := range before.written {
		if _, alive := now.written[pid]; !alive {
			return nil, false
		}
	}
	// Writes through io_uring are not counted, and a truncation can also fill a file with
	// zeros. So the two ends of what is taken for unchanged are compared too.
	unchanged := oldSize - int64(min(since, uint64(oldSize)))
	return []span{{0, 1}, {max(unchanged-blocks.Size, 0), size}}, true
}
