package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/big"
	"slices"

	"torpor/internal/core/issuance"
)

// issued is one certificate from the authority. The zero value is none.
type issued struct {
	// cert has no Leaf, which is larger than all the rest and of no use in a handshake.
	cert *tls.Certificate
	issuance.Life
	// The authority knows a certificate by its serial number and by the id of the key that signed it.
	serial, signer string
}

// identity has as much of the certificate as ARI needs.
func (c issued) identity() *x509.Certificate {
	return &x509.Certificate{SerialNumber: new(big.Int).SetBytes([]byte(c.serial)), AuthorityKeyId: []byte(c.signer)}
}

func parseBundle(bundle []byte, name string) (issued, error) {
	cert, err := tls.X509KeyPair(bundle, bundle)
	if err != nil {
		return issued{}, err
	}
	leaf := cert.Leaf
	if !slices.Contains(leaf.DNSNames, name) {
		return issued{}, fmt.Errorf("the certificate is for %v, and not for %s", leaf.DNSNames, name)
	}
	cert.Leaf = nil
	life := issuance.Life{From: leaf.NotBefore, Until: leaf.NotAfter}
	return issued{cert: &cert, Life: life, serial: string(leaf.SerialNumber.Bytes()), signer: string(leaf.AuthorityKeyId)}, nil
}
