package state

import (
	"iter"
	"unsafe"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// table is an immutable map in key order. Its zero value is empty. A change
// shares all untouched nodes, so readers take no lock and a snapshot is a copy
// of one pointer.
type table[T any] struct{ tree *iradix.Tree[T] }

// keyOf views s as bytes without a copy; the tree never writes to a key.
func keyOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

func (t table[T]) get(key string) (T, bool) {
	if t.tree == nil {
		var none T
		return none, false
	}
	return t.tree.Get(keyOf(key))
}

func (t table[T]) len() int {
	if t.tree == nil {
		return 0
	}
	return t.tree.Len()
}

func (t *table[T]) put(key string, value T) {
	if t.tree == nil {
		t.tree = iradix.New[T]()
	}
	t.tree, _, _ = t.tree.Insert(keyOf(key), value)
}

func (t *table[T]) remove(key string) {
	if t.tree != nil {
		t.tree, _, _ = t.tree.Delete(keyOf(key))
	}
}

// from yields the values whose keys are at or above start.
func (t table[T]) from(start string) iter.Seq[T] {
	return func(yield func(T) bool) {
		if t.tree == nil {
			return
		}
		it := t.tree.Root().Iterator()
		it.SeekLowerBound([]byte(start))
		for _, value, ok := it.Next(); ok && yield(value); _, value, ok = it.Next() {
		}
	}
}

func (t table[T]) all() iter.Seq[T] { return t.from("") }
