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
	// ErrWrongKey says that a message was sealed under another key.
	ErrWrongKey = fault.New(fault.Invalid, "it was sealed with another cluster key; give the key of the cluster that wrote it")
	// ErrDamaged says that a message was changed, cut short, or sealed for another purpose.
	ErrDamaged = fault.New(fault.DataDamaged, "the sealed data is damaged or misplaced")
	// ErrNewer says that a message has a format that this version cannot read.
	ErrNewer = errors.New("sealed by a newer version of Torpor")
)

// A message is the magic, the version, the key's id, a salt, and the output of AES-256-GCM.
const (
	magic    = "TRPS"
	version  = 1
	idSize   = 8
	saltSize = 32

	labelSize = len(magic) + 1 + idSize
)

// nonce can be fixed because each salt gives a key that seals one message only.
var nonce [12]byte

// Encrypt encrypts plain so that it opens only with this key and purpose. A key
// may seal any number of messages.
func (k Key) Encrypt(purpose string, plain []byte) []byte {
	if k.IsZero() {
		panic("seal: there is no cluster key")
	}
	salt := random(saltSize)
	return k.cipher(salt).Seal(slices.Concat(k.label(), salt), nonce[:], plain, []byte(purpose))
}

// Decrypt returns what Seal was given, or ErrWrongKey, ErrDamaged or ErrNewer.
func (k Key) Decrypt(purpose string, sealed []byte) ([]byte, error) {
	if len(sealed) <= len(magic) || !bytes.HasPrefix(sealed, []byte(magic)) {
		return nil, ErrDamaged
	}
	if k.IsZero() {
		return nil, ErrWrongKey
	}
	whole := len(sealed) >= labelSize+saltSize
	ours := bytes.HasPrefix(sealed, k.label())
	if whole {
		// The label is judged last, so that a flipped bit in it shows as damage.
		salt, body := sealed[labelSize:][:saltSize], sealed[labelSize+saltSize:]
		if plain, err := k.cipher(salt).Open(nil, nonce[:], body, []byte(purpose)); err == nil && ours {
			return plain, nil
		} else if err == nil {
			return nil, ErrDamaged
		}
	}
	switch found := sealed[len(magic)]; {
	case found > version:
		return nil, fault.New(fault.Conflict, "%w: it has format %d, and this version reads up to format %d; upgrade Torpor", ErrNewer, found, version)
	case found == version && whole && !ours:
		return nil, ErrWrongKey
	}
	return nil, ErrDamaged
}

func (k Key) label() []byte {
	return slices.Concat([]byte(magic), []byte{version}, k.derive(nil, "torpor key id")[:idSize])
}

func (k Key) cipher(salt []byte) cipher.AEAD {
	return sure(cipher.NewGCM(sure(aes.NewCipher(k.derive(salt, "torpor seal 1")))))
}

func (k Key) derive(salt []byte, use string) []byte {
	return sure(hkdf.Key(sha256.New, []byte(k.secret.Value()), salt, use, keySize))
}

// sure is for calls that fail only on a wrong size, where all sizes are constants.
func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
