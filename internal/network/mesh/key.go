package mesh

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"torpor/internal/core/fault"
	"torpor/internal/machine/disk"
)

const keyFile = "node.key"

// nodeKey stays the same through every renewal and every cluster.
type nodeKey struct {
	private *ecdsa.PrivateKey
	public  []byte
	// selfSigned proves that the node has the key, and claims nothing else.
	selfSigned tls.Certificate
}

func loadKey(dir string) (nodeKey, error) {
	path := filepath.Join(dir, keyFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = createKey(path)
	}
	if err != nil {
		return nodeKey{}, err
	}
	var der []byte
	if block, _ := pem.Decode(text); block != nil {
		der = block.Bytes
	}
	private, err := x509.ParseECPrivateKey(der)
	if err != nil {
		return nodeKey{}, fault.New(fault.Invalid, "%s is damaged; restore it, or join the cluster again as a new node", path)
	}
	public, err := x509.MarshalPKIXPublicKey(private.Public())
	if err != nil {
		return nodeKey{}, err
	}
	blank := &x509.Certificate{}
	cert, err := x509.CreateCertificate(rand.Reader, blank, blank, private.Public(), private)
	return nodeKey{private, public, tls.Certificate{Certificate: [][]byte{cert}, PrivateKey: private}}, err
}

func createKey(path string) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})
	return text, disk.WriteFile(path, text, 0o600)
}
