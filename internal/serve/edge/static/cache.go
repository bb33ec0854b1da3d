package static

import (
	"container/list"
	"strings"
	"sync"
)

// formOverhead is a generous guess at the memory of a form's header and paths.
const formOverhead = 2 << 10

type key struct{ build, folder, name string }

// cache keeps the most recently used files within a number of bytes.
type cache struct {
	limit int

	mu    sync.Mutex
	bytes int
	byKey map[key]*list.Element
	order list.List // of *cached, the newest first
}

type cached struct {
	key   key
	file  *file
	bytes int
}

func newCache(limit int) *cache { return &cache{limit: limit, byKey: map[key]*list.Element{}} }

func (c *cache) get(k key) (*file, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element, found := c.byKey[k]
	if !found {
		return nil, false
	}
	c.order.MoveToFront(element)
	return element.Value.(*cached).file, true
}

func (c *cache) put(k key, f *file) {
	// The name is part of a request's line, which it must not keep in memory.
	k.name = strings.Clone(k.name)
	item := &cached{key: k, file: f, bytes: len(k.name)}
	for _, each := range f.forms() {
		item.bytes += len(each.content) + formOverhead
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(k)
	c.byKey[k] = c.order.PushFront(item)
	c.bytes += item.bytes
	for c.bytes > c.limit {
		c.drop(c.order.Back().Value.(*cached).key)
	}
}

func (c *cache) remove(k key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(k)
}

func (c *cache) drop(k key) {
	if element, found := c.byKey[k]; found {
		c.bytes -= c.order.Remove(element).(*cached).bytes
		delete(c.byKey, k)
	}
}
