package blocks

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAHashDependsOnContentPlaceAndHostButZerosHaveNone(t *testing.T) {
	h, a, b := NewHasher("one"), []byte("a"), []byte("b")
	if h.Hash(3, nil) != 0 || h.Hash(3, make([]byte, Size)) != 0 || h.Hash(0, a) != h.Hash(0, []byte("a\x00")) {
		t.Error("zeros count")
	}
	for _, other := range []uint64{0, h.Hash(0, b), h.Hash(1, a), NewHasher("two").Hash(0, a)} {
		if other == h.Hash(0, a) {
			t.Error("two hashes are the same")
		}
	}
	if h.Hash(0, a)+h.Hash(1, b) == h.Hash(0, b)+h.Hash(1, a) {
		t.Error("exchanging two blocks keeps their sum")
	}
}

func TestATableAgreesWithTheSumsOfItsFile(t *testing.T) {
	const count = 3 * PerWindow
	rng, h := rand.New(rand.NewPCG(1, 2)), NewHasher("one")
	file, table := make([]byte, count*Size), &Table{}
	for range 300 {
		clone, before := table.Clone(), maps.Collect(table.Sums())
		first := rng.Int64N(count)
		block := file[first*Size:][:Size]
		if rng.IntN(8) > 0 {
			block[0] = byte(rng.IntN(4))
			table.Set(first, h.Hash(first, block))
		} else {
			end := rng.Int64N(count + 1)
			clear(file[first*Size : max(first, end)*Size])
			changed := table.Clear(first, end)
			for window := range int64(3) {
				if slices.Contains(changed, window) == (table.Sum(window) == before[window]) {
					t.Fatalf("clearing %d to %d reports the windows %v", first, end, changed)
				}
			}
		}
		want := Sums{}
		want.Add(h, 0, file)
		parsed, err := Parse(table.Append(nil))
		if err != nil || !maps.Equal(maps.Collect(parsed.Sums()), want) || parsed.Get(first) != h.Hash(first, block) {
			t.Fatalf("the table differs from the file: %v", err)
		}
		if !maps.Equal(maps.Collect(clone.Sums()), before) {
			t.Fatal("a clone changed with its table")
		}
	}
}

func FuzzAParsedTableFindsEachOfItsWindows(f *testing.F) {
	one := bytes.Repeat([]byte{1}, 9)
	f.Add(slices.Concat([]byte{2}, one, []byte{5}, one))
	f.Add(slices.Concat([]byte{5}, one, []byte{2}, one))
	f.Add([]byte{0, 1, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		table, err := Parse(data)
		if err != nil {
			return
		}
		for number, sum := range table.Sums() {
			if number < 0 || table.Sum(number) != sum {
				t.Fatalf("window %d is not found", number)
			}
		}
	})
}
