package static

import "testing"

func TestTheCacheDropsTheLeastRecentlyUsedToStayInItsBound(t *testing.T) {
	const size = 100_000
	c := newCache(3 * size)
	f := &file{plain: &form{content: make([]byte, size/2)}, compressed: []*form{{content: make([]byte, size/2)}}}
	c.put(key{name: "a"}, f)
	c.put(key{name: "b"}, f)
	c.put(key{name: "b"}, f)
	c.get(key{name: "a"})
	c.put(key{name: "c"}, f)
	for name, want := range map[string]bool{"a": true, "b": false, "c": true} {
		if _, kept := c.get(key{name: name}); kept != want {
			t.Errorf("%s: kept is %t", name, kept)
		}
	}
}
