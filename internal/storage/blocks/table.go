package blocks

import (
	"cmp"
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"slices"
)

// Table has the hashes of a file's blocks. A hole takes no memory. The zero value is a file of zeros.
type Table struct{ windows []window }

type window struct {
	number int64
	// hashes may leave out the blocks of zeros at the window's end.
	hashes []uint64
}

func (t *Table) find(number int64) (int, bool) {
	return slices.BinarySearchFunc(t.windows, number, func(w window, n int64) int { return cmp.Compare(w.number, n) })
}

// Get returns the hash of a block.
func (t *Table) Get(block int64) uint64 {
	if i, found := t.find(block / PerWindow); found && block%PerWindow < int64(len(t.windows[i].hashes)) {
		return t.windows[i].hashes[block%PerWindow]
	}
	return 0
}

// Set changes the hash of a block.
func (t *Table) Set(block int64, hash uint64) {
	i, found := t.find(block / PerWindow)
	if !found && hash == 0 {
		return
	}
	if !found {
		t.windows = slices.Insert(t.windows, i, window{number: block / PerWindow})
	}
	w, place := &t.windows[i], int(block%PerWindow)
	if missing := place + 1 - len(w.hashes); missing > 0 {
		w.hashes = append(w.hashes, make([]uint64, missing)...)
	}
	w.hashes[place] = hash
}

// Clear makes the blocks from first up to end zeros, and returns the windows that this changes.
func (t *Table) Clear(first, end int64) (changed []int64) {
	if first >= end {
		return nil
	}
	i, _ := t.find(first / PerWindow)
	for ; i < len(t.windows) && t.windows[i].number*PerWindow < end; i++ {
		w := t.windows[i]
		start, length := w.number*PerWindow, int64(len(w.hashes))
		hashes := w.hashes[min(max(first-start, 0), length):min(end-start, length)]
		if slices.ContainsFunc(hashes, func(hash uint64) bool { return hash != 0 }) {
			clear(hashes)
			changed = append(changed, w.number)
		}
	}
	if len(changed) > 0 {
		t.windows = slices.DeleteFunc(t.windows, window.isZeros)
	}
	return changed
}

func (w window) isZeros() bool {
	return !slices.ContainsFunc(w.hashes, func(hash uint64) bool { return hash != 0 })
}

func (w window) sum() (sum uint64) {
	for _, hash := range w.hashes {
		sum += hash
	}
	return sum
}

// Sum returns the checksum of a window.
func (t *Table) Sum(number int64) uint64 {
	if i, found := t.find(number); found {
		return t.windows[i].sum()
	}
	return 0
}

// Sums yields the number and the checksum of each window that is not zeros, in order.
func (t *Table) Sums() iter.Seq2[int64, uint64] {
	return func(yield func(int64, uint64) bool) {
		for _, w := range t.windows {
			if sum := w.sum(); sum != 0 && !yield(w.number, sum) {
				return
			}
		}
	}
}

// Clone returns a table that shares nothing with t.
func (t *Table) Clone() *Table {
	clone := &Table{windows: slices.Clone(t.windows)}
	for i, w := range clone.windows {
		clone.windows[i].hashes = slices.Clone(w.hashes)
	}
	return clone
}

// Append appends the table's bytes: for each window, its number, a count, and that many hashes.
// It leaves out the zeros at a window's end, so that equal tables give equal bytes.
func (t *Table) Append(data []byte) []byte {
	for _, w := range t.windows {
		for len(w.hashes) > 0 && w.hashes[len(w.hashes)-1] == 0 {
			w.hashes = w.hashes[:len(w.hashes)-1]
		}
		if len(w.hashes) == 0 {
			continue
		}
		data = append(binary.AppendUvarint(data, uint64(w.number)), byte(len(w.hashes)))
		for _, hash := range w.hashes {
			data = binary.LittleEndian.AppendUint64(data, hash)
		}
	}
	return data
}

var errMalformed = errors.New("the table of block hashes is malformed")

// Parse is the reverse of Append.
func Parse(data []byte) (*Table, error) {
	t := &Table{}
	for len(data) > 0 {
		number, n := binary.Uvarint(data)
		if n <= 0 || n == len(data) {
			return nil, errMalformed
		}
		count := int(data[n])
		data = data[n+1:]
		if count > PerWindow || len(data) < 8*count {
			return nil, errMalformed
		}
		if number > math.MaxInt64/WindowSize {
			return nil, errMalformed
		}
		if last := len(t.windows) - 1; last >= 0 && int64(number) <= t.windows[last].number {
			return nil, errMalformed
		}
		w := window{number: int64(number), hashes: make([]uint64, count)}
		for i := range w.hashes {
			w.hashes[i], data = binary.LittleEndian.Uint64(data), data[8:]
		}
		t.windows = append(t.windows, w)
	}
	return t, nil
}
