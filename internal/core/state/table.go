package state

import (
	"fmt"
	"iter"

	"github.com/google/btree"
)

// tableDegree keeps nodes small, since a change copies one at each level. At 12, the rows
// of a full node just fit what the allocator gives a split one when it first grows.
const tableDegree = 12

// table is an immutable map in key order. Its zero value is empty. A change
// shares all untouched nodes, so readers take no lock and a snapshot is a copy
// of one pointer.
type table[T any] struct {
	tree *btree.BTreeG[row]
	// private is set while nobody else can have the tree, so that it may change in place.
	private bool
}

// row points at its value, because every comparison copies two rows. That is a *T, but row does not say so:
// the compiler would build the whole B-tree anew for each table in every importing package, at seconds apiece.
type row struct {
	key   string
	value any
}

// set is a table of keys alone.
type set = table[struct{}]

func (t table[T]) get(key string) (value T, ok bool) {
	if t.tree == nil {
		return value, false
	}
	found, ok := t.tree.Get(row{key: key})
	if !ok {
		return value, false
	}
	return *found.value.(*T), true
}

func (t table[T]) has(key string) bool { return t.tree != nil && t.tree.Has(row{key: key}) }

func (t table[T]) len() int {
	if t.tree == nil {
		return 0
	}
	return t.tree.Len()
}

func (t *table[T]) put(key string, value T) { t.writable().ReplaceOrInsert(row{key, &value}) }

func (t *table[T]) remove(key string) {
	if t.has(key) {
		t.writable().Delete(row{key: key})
	}
}

// inPlace lets a run of changes copy each node once, and not once for each change.
// No copy of the table may be kept before end is called.
func (t *table[T]) inPlace() (end func()) {
	t.writable()
	t.private = true
	return func() { t.private = false }
}

func (t *table[T]) writable() *btree.BTreeG[row] {
	switch {
	case t.tree == nil:
		t.tree = btree.NewWithFreeListG(tableDegree, func(a, b row) bool { return a.key < b.key }, btree.NewFreeListG[row](0))
	case !t.private:
		// Clone writes to its receiver, which other goroutines may be reading.
		shared := *t.tree
		t.tree = shared.Clone()
	}
	return t.tree
}

// from yields the values whose keys are at or above start.
func (t table[T]) from(start string) iter.Seq[T] {
	return func(yield func(T) bool) {
		t.ascend(start, func(r row) bool { return yield(*r.value.(*T)) })
	}
}

// keys yields the keys that are at or above start.
func (t table[T]) keys(start string) iter.Seq[string] {
	return func(yield func(string) bool) {
		t.ascend(start, func(r row) bool { return yield(r.key) })
	}
}

func (t table[T]) ascend(start string, visit func(row) bool) {
	if t.tree != nil {
		t.tree.AscendGreaterOrEqual(row{key: start}, visit)
	}
}

func (t table[T]) all() iter.Seq[T] { return t.from("") }

// numberKey sorts as the number does.
func numberKey(n uint64) string { return fmt.Sprintf("%016x", n) }
