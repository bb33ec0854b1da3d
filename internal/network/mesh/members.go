package mesh

import (
	"crypto/x509"
	"encoding/json"
	"path/filepath"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/machine/disk"
)

// SetMembers merges the replicated state's view into the address book. Ids that
// it lacks are kept, because a restarted node's state may be older than its
// book. Removed ids are refused for good, and their connections are closed.
//
// An address that a node reported itself is kept until the replicated state's
// address for that node changes.
func (m *Mesh) SetMembers(addresses map[string]string, removed []string) error {
	m.mu.Lock()
	for _, id := range removed {
		m.book.remove(id)
	}
	for id, address := range addresses {
		m.book.setListed(id, address)
	}
	if m.book.unsaved {
		m.drop(func(c *Conn) bool { return m.book.Removed[c.peer.ID] || m.book.Removed[m.id] })
	}
	m.mu.Unlock()
	return m.saveBook()
}

// Addresses returns a copy of the address book, by node id.
func (m *Mesh) Addresses() map[string]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	addresses := make(map[string]string, len(m.book.Nodes))
	for id := range m.book.Nodes {
		addresses[id] = m.addressOf(id)
	}
	return addresses
}

// addressOf returns a node's address, or "". The caller has locked mu.
func (m *Mesh) addressOf(id string) string {
	if id == m.id && dialable(m.advertise) {
		return m.advertise
	}
	return m.book.Nodes[id].Address
}

// learn records a member's own address, and the addresses of others that it
// relayed. Their ages count back from asked.
func (m *Mesh) learn(member *membership, id, address string, others map[string]relayedAddress, asked time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.book.Authority != member.pin || id == m.id {
		return
	}
	for other, seen := range others {
		if other != m.id && seen.Age >= 0 {
			m.book.update(other, seen.Address, asked.Add(-seen.Age), false)
		}
	}
	m.book.update(id, address, time.Now(), true)
	// The write runs in the background, so that a slow disk delays no handshake.
	if m.book.unsaved && !m.saveQueued && m.ctx.Err() == nil {
		m.saveQueued = true
		m.running.Go(m.saveLearned)
	}
}

func (m *Mesh) saveLearned() {
	m.saving.Lock()
	defer m.saving.Unlock()
	m.mu.Lock()
	m.saveQueued = false
	m.mu.Unlock()
	if err := m.writeBook(); err != nil {
		m.log.warn("cannot save the cluster's address book", err)
	}
}

func (m *Mesh) saveBook() error {
	m.saving.Lock()
	defer m.saving.Unlock()
	if m.ctx.Err() != nil {
		return errClosed()
	}
	return m.writeBook()
}

// writeBook saves the book if it has changed. The caller has locked m.saving.
// A failed write is tried again by the next caller.
func (m *Mesh) writeBook() error {
	m.mu.Lock()
	if !m.book.unsaved {
		m.mu.Unlock()
		return nil
	}
	text, err := json.MarshalIndent(m.book, "", "  ")
	m.book.unsaved = false
	m.mu.Unlock()
	if err == nil {
		err = disk.WriteFile(filepath.Join(m.dir, bookFile), text, 0o600)
	}
	if err != nil {
		m.mu.Lock()
		m.book.unsaved = true
		m.mu.Unlock()
	}
	return err
}

func (m *Mesh) removed(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.book.Removed[id]
}

// verify checks that cert belongs to a current member. It returns the peer even
// with an error, provided that the authority vouches for it.
func (m *Mesh) verify(cert, authority *x509.Certificate) (Peer, error) {
	peer, err := identify(cert, authority)
	if err != nil {
		return Peer{}, err
	}
	m.mu.Lock()
	removed := m.book.Removed[peer.ID] && m.book.Authority == hash(authority.Raw)
	m.mu.Unlock()
	if removed {
		return peer, errPeerRemoved(peer.ID)
	}
	return peer, checkDates(cert, peer.ID)
}

func errSelfRemoved() error {
	return fault.New(fault.Unauthorized, "%w; to use the machine again, join with an empty folder", ErrRemoved)
}

func errPeerRemoved(id string) error {
	return fault.New(fault.Unavailable, "node %s has been removed from the cluster", id)
}
