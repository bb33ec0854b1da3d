package crypt

import (
	"crypto/aes"
	"crypto/cipher"
)

// ID tells keys apart, and reveals nothing of them.
func (k Key) ID() []byte { return k.derive(nil, "torpor key id")[:idSize] }

// Cipher returns AES-256-GCM with random nonces, under a key that serves one
// object of the store alone. It is for objects that are read in parts.
func (k Key) Cipher(object string) cipher.AEAD {
	return must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(k.derive(nil, "torpor object "+object)))))
}
