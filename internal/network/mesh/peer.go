package mesh

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"net/url"
	"slices"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/machine/failpoint"
)

// control is the role of the nodes that have the authority's key.
const control = "control"

// Peer is a node as its certificate describes it.
type Peer struct {
	ID    string
	Roles []string
	// Key is the node's public key, in PKIX DER.
	Key []byte
}

// Is reports whether the node has the role.
func (p Peer) Is(role string) bool { return slices.Contains(p.Roles, role) }

// KeyHash is the hex SHA-256 of the node's key.
func (p Peer) KeyHash() string { return hash(p.Key) }

func hash(der []byte) string {
	sum := sha256.Sum256(der)
	return hex.EncodeToString(sum[:])
}

// uri is how a certificate names a node.
func (p Peer) uri(cluster string) *url.URL {
	query := url.Values{"cluster": {cluster}, "id": {p.ID}, "role": p.Roles}
	return &url.URL{Scheme: "torpor", Opaque: "node", RawQuery: query.Encode()}
}

// identify returns the node that the authority vouches for in cert. Dates are
// left to checkDates: a node must still load an expired certificate, and learn
// that it was removed while it was away.
func identify(cert, authority *x509.Certificate) (Peer, error) {
	if len(cert.URIs) != 1 {
		return Peer{}, fault.New(fault.Unauthorized, "the certificate names no node; its owner has not joined a cluster")
	}
	names := cert.URIs[0].Query()
	if cert.CheckSignatureFrom(authority) != nil || names.Get("cluster") != authority.Subject.CommonName {
		return Peer{}, fault.New(fault.Unauthorized, "the certificate is from another cluster")
	}
	return Peer{ID: names.Get("id"), Roles: names["role"], Key: cert.RawSubjectPublicKeyInfo}, nil
}

func checkDates(cert *x509.Certificate, id string) error {
	now := failpoint.Now()
	switch {
	case now.After(cert.NotAfter):
		return fault.New(fault.Unauthorized, "the certificate of node %s expired at %s and must be renewed", id, cert.NotAfter.Format(time.RFC3339))
	case now.Before(cert.NotBefore):
		return fault.New(fault.Unauthorized, "the certificate of node %s is not valid until %s; check the nodes' clocks", id, cert.NotBefore.Format(time.RFC3339))
	}
	return nil
}
