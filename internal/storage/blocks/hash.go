// Package blocks tells which small blocks of a file have changed, without a copy of the file.
//
// Each block has a 64-bit hash, which depends on its place in the file. A window's
// checksum is the sum of its blocks' hashes, so it can be worked out in any order.
// A block of zeros has the hash zero, so a hole and written zeros are the same content.
package blocks

import "github.com/zeebo/xxh3"

const (
	// Size is the length of a block. A file's last block counts as filled up with zeros.
	Size = 4 << 10
	// PerWindow is the number of blocks in a window.
	PerWindow = 64
	// WindowSize is the length of a window.
	WindowSize = Size * PerWindow
)

// Count returns the number of blocks in size bytes.
func Count(size int64) int64 { return (size + Size - 1) / Size }

// Hasher hashes the blocks of one host.
type Hasher struct{ seed, zeros uint64 }

// NewHasher returns the hasher of an incarnation. Its seed keeps a collision from being the same for all hosts.
func NewHasher(incarnation string) Hasher {
	seed := xxh3.HashString(incarnation)
	return Hasher{seed: seed, zeros: xxh3.HashSeed(make([]byte, Size), seed)}
}

// Hash returns the hash of the block with the given number.
func (h Hasher) Hash(number int64, block []byte) uint64 {
	if len(block) < Size {
		var whole [Size]byte
		copy(whole[:], block)
		block = whole[:]
	}
	content := xxh3.HashSeed(block, h.seed)
	if content == h.zeros {
		return 0
	}
	// The steps of SplitMix64, so that exchanging two blocks changes their sum.
	x := content + uint64(number)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Sums has the checksums of a file's windows, by number. A window of zeros is left out.
type Sums map[int64]uint64

// Add takes in data, which lies at an offset that starts a block.
func (s Sums) Add(h Hasher, offset int64, data []byte) {
	for number := offset / Size; len(data) > 0; number++ {
		block := data[:min(len(data), Size)]
		data = data[len(block):]
		if hash := h.Hash(number, block); hash != 0 {
			s[number/PerWindow] += hash
		}
	}
}
