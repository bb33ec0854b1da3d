package history

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"time"
)

// decoder reads the values that the indexes of format 1 are made of. After a malformed value it yields zeros.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) fail() { d.rest, d.bad = nil, true }

// done reports whether the input was well formed and is used up.
func (d *decoder) done() bool { return !d.bad && len(d.rest) == 0 }

func (d *decoder) upTo(limit uint64) uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 || v > limit {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) uint() uint64 { return d.upTo(math.MaxUint64) }

// size leaves space to add sizes without overflow.
func (d *decoder) size() int64 { return int64(d.upTo(1 << 60)) }

// count is bounded by the input, since every item takes at least a byte.
func (d *decoder) count() int { return int(d.upTo(uint64(len(d.rest)))) }

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.fail()
		return nil
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) sum() (v [sha256.Size]byte) {
	copy(v[:], d.take(len(v)))
	return v
}

func (d *decoder) text() string { return string(d.take(d.count())) }

func (d *decoder) texts() (list []string) {
	for range d.count() {
		list = append(list, d.text())
	}
	return list
}

func (d *decoder) time() time.Time {
	seconds, n := binary.Varint(d.rest)
	if n <= 0 {
		d.fail()
		return time.Time{}
	}
	d.rest = d.rest[n:]
	return time.Unix(seconds, int64(d.upTo(999_999_999))).UTC()
}
