package mesh

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"net/url"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/machine/failpoint"
)

const (
	// backdating keeps a new certificate valid on a node whose clock is behind.
	backdating = 24 * time.Hour
	// authorityYears outlasts any cluster, since an authority is never renewed.
	authorityYears = 100
)

// Grant is what a node needs to be a member, in DER.
type Grant struct {
	Certificate, Authority []byte
	// AuthorityKey is set only for a node with the role "control".
	AuthorityKey []byte
}

type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey // nil on a node that may not issue
}

// Found makes a new authority and this node's certificate from it. It replaces
// any that the node had, and clears the address book.
func (m *Mesh) Found(cluster string, roles []string, lifetime time.Duration) error {
	if cluster == "" {
		return fault.New(fault.Invalid, "a new cluster needs an id")
	}
	ca, err := newAuthority(cluster)
	if err != nil {
		return err
	}
	grant, err := ca.issue(Peer{ID: m.id, Roles: roles, Key: m.key.public}, time.Now(), lifetime)
	if err != nil {
		return err
	}
	// The founder keeps the key whatever its roles, since no one else has it.
	grant.AuthorityKey, err = x509.MarshalECPrivateKey(ca.key)
	if err != nil {
		return err
	}
	return m.Install(grant)
}

// Issue certifies a node's id, roles and key.
func (m *Mesh) Issue(peer Peer, lifetime time.Duration) (Grant, error) {
	member := m.membership()
	if member == nil || member.authority.key == nil {
		return Grant{}, fault.New(fault.Unavailable, "node %s does not have the cluster's authority key; ask a control node", m.id)
	}
	return member.authority.issue(peer, failpoint.Now(), lifetime)
}

// RenewalDue reports whether a third of the certificate's lifetime has gone by,
// or the clock has gone back to before it is valid.
func (m *Mesh) RenewalDue() bool {
	member := m.membership()
	if member == nil {
		return false
	}
	cert, now := member.cert.Leaf, failpoint.Now()
	issued := cert.NotBefore.Add(backdating)
	return now.Sub(issued) >= cert.NotAfter.Sub(issued)/3 || now.Before(cert.NotBefore)
}

// Issued returns when a member's certificate was made, by its issuer's clock.
func (m *Mesh) Issued() time.Time { return m.membership().cert.Leaf.NotBefore.Add(backdating) }

func newAuthority(cluster string) (authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return authority{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Torpor cluster"}, CommonName: cluster},
		NotBefore: time.Now().Add(-backdating),
		NotAfter:  time.Now().AddDate(authorityYears, 0, 0),
		KeyUsage:  x509.KeyUsageCertSign,
		IsCA:      true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return authority{}, err
	}
	cert, err := x509.ParseCertificate(der)
	return authority{cert, key}, err
}

func (a authority) issue(peer Peer, now time.Time, lifetime time.Duration) (Grant, error) {
	if peer.ID == "" || lifetime <= 0 {
		return Grant{}, fault.New(fault.Invalid, "a certificate needs a node id and a positive lifetime")
	}
	key, err := x509.ParsePKIXPublicKey(peer.Key)
	if err != nil {
		return Grant{}, fault.New(fault.Invalid, "the public key of node %s is unreadable: %w", peer.ID, err)
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: peer.ID},
		URIs:        []*url.URL{peer.uri(a.cert.Subject.CommonName)},
		NotBefore:   now.Add(-backdating),
		NotAfter:    now.Add(lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	grant := Grant{Authority: a.cert.Raw}
	grant.Certificate, err = x509.CreateCertificate(rand.Reader, template, a.cert, key, a.key)
	if err != nil {
		return Grant{}, fault.New(fault.Invalid, "certify node %s: %w", peer.ID, err)
	}
	if peer.Is(control) {
		grant.AuthorityKey, err = x509.MarshalECPrivateKey(a.key)
	}
	return grant, err
}
