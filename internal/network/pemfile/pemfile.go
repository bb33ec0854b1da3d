// Package pemfile reads certificates and keys from PEM files, as people save them.
package pemfile

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"os"
	"slices"
	"strings"

	"torpor/internal/core/fault"
)

// maxSize is several times a bundle of every public root.
const maxSize = 4 << 20

// Roots reads the certificates of one or more authorities.
func Roots(file string) (*x509.CertPool, error) {
	chain, _, err := readChain(file)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	for _, cert := range chain {
		pool.AddCert(cert)
	}
	return pool, nil
}

// Pair reads a certificate with its chain, and its key. They may be in one file.
func Pair(certFile, keyFile string) (*tls.Certificate, error) {
	_, chain, err := readChain(certFile)
	if err != nil {
		return nil, err
	}
	blocks, err := read(keyFile)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(blocks, func(b *pem.Block) bool { return strings.HasSuffix(b.Type, "PRIVATE KEY") })
	if i < 0 {
		return nil, fault.New(fault.Invalid, "%s has no private key", keyFile)
	}
	if key := blocks[i]; strings.Contains(key.Type+key.Headers["Proc-Type"], "ENCRYPTED") {
		return nil, fault.New(fault.Invalid, "the key in %s has a passphrase; remove it with \"openssl pkey\"", keyFile)
	}
	pair, err := tls.X509KeyPair(chain, pem.EncodeToMemory(blocks[i]))
	if err != nil {
		return nil, fault.New(fault.Invalid, "%s is not the key of the first certificate in %s (%w)", keyFile, certFile, err)
	}
	return &pair, nil
}

func readChain(file string) (chain []*x509.Certificate, encoded []byte, err error) {
	blocks, err := read(file)
	if err != nil {
		return nil, nil, err
	}
	for _, block := range blocks {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, nil, fault.New(fault.Invalid, "certificate %d in %s is damaged: %w", len(chain)+1, file, err)
		}
		chain = append(chain, cert)
		encoded = append(encoded, pem.EncodeToMemory(block)...)
	}
	if len(chain) == 0 {
		return nil, nil, fault.New(fault.Invalid, "%s has no certificate, only a %.40q", file, blocks[0].Type)
	}
	return chain, encoded, nil
}

// read returns at least one block.
func read(file string) (blocks []*pem.Block, err error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, fault.New(fault.Invalid, "%w", err)
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(f, maxSize+1))
	if err != nil {
		return nil, fault.New(fault.Invalid, "%w", err)
	}
	// Joined files can have a byte-order mark, or lack a line end, where two of them meet.
	// So marks are removed everywhere, not only at the start.
	text = bytes.ReplaceAll(text, []byte("\ufeff"), nil)
	text = bytes.ReplaceAll(text, []byte("-----BEGIN "), []byte("\n-----BEGIN "))
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	begun := bytes.Count(text, []byte("-----BEGIN "))
	switch {
	case begun == 0 || len(text) > maxSize:
		return nil, fault.New(fault.Invalid, "%s is not a PEM file, with a line such as -----BEGIN CERTIFICATE-----", file)
	case begun != len(blocks):
		// The decoder skips a damaged block, and a chain without it would fail only for clients.
		return nil, fault.New(fault.Invalid, "%s is cut short or damaged: a block that begins in it cannot be read", file)
	}
	return blocks, nil
}
