package history

import (
	"sync"

	"torpor/internal/storage/blocks"
)

// reportStep is the progress between two reports. One for each small file would cost a restore a tenth of its time.
const reportStep = 64 << 10

// meter reports progress, one call at a time.
type meter struct {
	report      func(done, total int64)
	mu          sync.Mutex
	done, total int64
	// untilReport counts each addition as at least a block, which is what it may take on a disk.
	untilReport int64
}

func (m *meter) add(n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done += n
	m.untilReport -= max(n, blocks.Size)
	if m.report != nil && (m.untilReport <= 0 || m.done >= m.total) {
		m.untilReport = reportStep
		m.report(m.done, m.total)
	}
}
