package mesh

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"torpor/internal/core/fault"
	"torpor/internal/machine/disk"
)

// grantFile contains the node's certificate, the authority's, and on a control
// node the authority's key. They share a file so that they change as one.
const grantFile = "node.crt"

// membership is a checked grant. It never changes; a renewal replaces it.
type membership struct {
	self         Peer
	cluster, pin string
	cert         tls.Certificate
	authority    authority
}

// Install checks and stores a grant, which new handshakes use at once. A grant
// of another authority also clears the address book, removed ids included, and
// closes the connections with the former cluster.
func (m *Mesh) Install(grant Grant) error {
	next, err := m.check(grant)
	if err == nil {
		err = checkDates(next.cert.Leaf, m.id)
	}
	if err != nil {
		return fault.New(fault.Invalid, "install the node's certificate: %w", err)
	}
	m.saving.Lock()
	defer m.saving.Unlock()
	if m.ctx.Err() != nil {
		return errClosed()
	}
	if err := disk.WriteFile(filepath.Join(m.dir, grantFile), encodeGrant(grant), 0o600); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.member = next
	if m.book.Authority != next.pin {
		// The stored book names its authority, so loadBook ignores it and no write is needed.
		m.book = newBook(next.pin)
		m.drop(func(c *Conn) bool { return c.protocol != Join })
	}
	return nil
}

func (m *Mesh) check(grant Grant) (*membership, error) {
	cert, err := x509.ParseCertificate(grant.Certificate)
	if err != nil {
		return nil, err
	}
	var ca authority
	ca.cert, err = x509.ParseCertificate(grant.Authority)
	if err != nil {
		return nil, err
	}
	self, err := identify(cert, ca.cert)
	switch {
	case err != nil:
		return nil, err
	case self.ID != m.id:
		return nil, fmt.Errorf("the certificate is for node %s, and this is node %s", self.ID, m.id)
	case !bytes.Equal(self.Key, m.key.public):
		return nil, fmt.Errorf("the certificate is for another key than the one in %s", keyFile)
	}
	if len(grant.AuthorityKey) > 0 {
		ca.key, err = x509.ParseECPrivateKey(grant.AuthorityKey)
		if err != nil || !ca.key.PublicKey.Equal(ca.cert.PublicKey) {
			return nil, errors.New("the authority's key does not match its certificate")
		}
	}
	return &membership{
		self: self, cluster: ca.cert.Subject.CommonName, pin: hash(ca.cert.Raw), authority: ca,
		cert: tls.Certificate{Certificate: [][]byte{cert.Raw, ca.cert.Raw}, PrivateKey: m.key.private, Leaf: cert},
	}, nil
}

func encodeGrant(grant Grant) []byte {
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: grant.Certificate})
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: grant.Authority})...)
	if len(grant.AuthorityKey) > 0 {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: grant.AuthorityKey})...)
	}
	return text
}

func (m *Mesh) loadMembership() (*membership, error) {
	path := filepath.Join(m.dir, grantFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var grant Grant
	for _, part := range []*[]byte{&grant.Certificate, &grant.Authority, &grant.AuthorityKey} {
		var block *pem.Block
		block, text = pem.Decode(text)
		if block != nil {
			*part = block.Bytes
		}
	}
	member, err := m.check(grant)
	if err != nil {
		return nil, fault.New(fault.Invalid, "%s is unusable: %w; restore the folder, or join the cluster again as a new node", path, err)
	}
	return member, nil
}
