package history

import (
	"sync"
)

// meter reports progress, one call at a time.
type meter struct {
	report      func(done, total int64)
	mu          sync.Mutex
	done, total int64
}

func (m *meter) add(n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done += n
	if m.report != nil {
		m.report(m.done, m.total)
	}
}
