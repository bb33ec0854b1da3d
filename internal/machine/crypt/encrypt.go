package crypt

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"slices"

	"torpor/internal/core/fault"
)

var (
	// ErrWrongKey says that a message was encrypted under another key.
	ErrWrongKey = fault.New(fault.Invalid, "the data was encrypted with another cluster key; give the key of the cluster that wrote it")
	// ErrDamaged says that a message was changed, cut short, or encrypted for another purpose.
	ErrDamaged = fault.New(fault.DataDamaged, "the encrypted data is damaged or misplaced")
	// ErrNewer says that a message has a format that this version cannot read.
	ErrNewer = errors.New("encrypted by a newer version of Torpor")
)

// A message is the magic, the version, the key's id, a salt, and the output of AES-256-GCM.
const (
	magic    = "TRPS"
	version  = 1
	idSize   = 8
	saltSize = 32

	headerSize = len(magic) + 1 + idSize
)

// nonce can be fixed because each salt gives a key that encrypts one message only.
var nonce [12]byte

// Encrypt encrypts plain so that only this key and purpose can decrypt it. A key
// may encrypt any number of messages.
func (k Key) Encrypt(purpose string, plain []byte) []byte {
	if k.IsZero() {
		panic("crypt: there is no cluster key")
	}
	salt := random(saltSize)
	return k.cipher(salt).Seal(slices.Concat(k.header(), salt), nonce[:], plain, []byte(purpose))
}

// Decrypt returns what Encrypt was given, or ErrWrongKey, ErrDamaged or ErrNewer.
func (k Key) Decrypt(purpose string, encrypted []byte) ([]byte, error) {
	if len(encrypted) <= len(magic) || !bytes.HasPrefix(encrypted, []byte(magic)) {
		return nil, ErrDamaged
	}
	if k.IsZero() {
		return nil, ErrWrongKey
	}
	whole := len(encrypted) >= headerSize+saltSize
	ours := bytes.HasPrefix(encrypted, k.header())
	if whole {
		// Decryption comes before the check of the header, so that a flipped bit there shows as damage.
		salt, body := encrypted[headerSize:][:saltSize], encrypted[headerSize+saltSize:]
		if plain, err := k.cipher(salt).Open(nil, nonce[:], body, []byte(purpose)); err == nil && ours {
			return plain, nil
		} else if err == nil {
			return nil, ErrDamaged
		}
	}
	switch found := encrypted[len(magic)]; {
	case found > version:
		return nil, fault.New(fault.Conflict, "%w: it has format %d, and this version reads up to format %d; upgrade Torpor", ErrNewer, found, version)
	case found == version && whole && !ours:
		return nil, ErrWrongKey
	}
	return nil, ErrDamaged
}

func (k Key) header() []byte {
	return slices.Concat([]byte(magic), []byte{version}, k.ID())
}

func (k Key) cipher(salt []byte) cipher.AEAD {
	return must(cipher.NewGCM(must(aes.NewCipher(k.derive(salt, "torpor seal 1")))))
}

func (k Key) derive(salt []byte, use string) []byte {
	return must(hkdf.Key(sha256.New, []byte(k.secret.Value()), salt, use, keySize))
}

// must is for calls that fail only on a wrong size, where all sizes are constants.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
