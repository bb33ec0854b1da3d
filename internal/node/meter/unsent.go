package meter

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"torpor/internal/machine/disk"
)

// saveUnsent keeps on disk what a shutdown could not store. The caller has the turn to send.
func (m *Meter) saveUnsent() error {
	if _, err := m.cut(); err != nil {
		return err
	}
	text, err := json.Marshal(m.sender.queue)
	if err != nil {
		return err
	}
	return disk.WriteFile(m.cfg.Unsent, text, 0o600)
}

// loadUnsent queues what the last shutdown has left. A batch that was stored after all is ignored by the ledger.
func (m *Meter) loadUnsent() error {
	text, err := os.ReadFile(m.cfg.Unsent)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	s := &m.sender
	s.onDisk = true
	var queue []queued
	if err := json.Unmarshal(text, &queue); err != nil {
		return err
	}
	s.queue = queue
	s.unsentFrom.Store(0)
	return nil
}

// dropUnsent removes the file once the queue is empty. If that fails, the next start only sends its batches again.
func (m *Meter) dropUnsent() {
	if m.sender.onDisk {
		m.sender.onDisk = false
		_ = os.Remove(m.cfg.Unsent)
	}
}
