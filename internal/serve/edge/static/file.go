package static

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"strconv"

	"github.com/klauspost/compress/gzip"
)

const (
	// maxInMemory is the size above which a file is sent from the disk.
	maxInMemory = 256 << 10
	// Files between these sizes are compressed here.
	minCompressed = 512
	maxCompressed = 8 << 20
	// sniffed is how much of a file decides its type, if its name does not.
	sniffed = 512
)

// siblings lists the endings of files that a build has compressed itself, the best first.
var siblings = []struct{ ending, coding string }{{".br", "br"}, {".zst", "zstd"}, {".gz", "gzip"}}

// file has the forms in which one name is served. It never changes once it is cached.
type file struct {
	plain      *form
	compressed []*form
}

// form is a file in one content coding.
type form struct {
	coding string
	// content is nil if the form is read from its source for each request.
	content []byte
	source  source
	header  []field
}

type field struct {
	name  string
	value []string
}

func readFile(k key, in folder, from source) (*file, error) {
	plain, err := readForm(from, "")
	if err != nil {
		return nil, err
	}
	mediaType, err := typeOf(k.name, from)
	if err != nil {
		return nil, err
	}
	f, hasGzip := &file{plain: plain}, false
	for _, sibling := range siblings {
		found, err := in.find(k.name + sibling.ending)
		if err != nil {
			continue
		}
		compressed, err := readForm(found, sibling.coding)
		if err != nil {
			return nil, err
		}
		f.compressed, hasGzip = append(f.compressed, compressed), sibling.coding == "gzip"
	}
	if !hasGzip && compresses(mediaType) && from.size >= minCompressed && from.size <= maxCompressed {
		content, err := compress(from)
		if err != nil {
			return nil, err
		}
		if int64(len(content)) < from.size*9/10 {
			f.compressed = append(f.compressed, &form{coding: "gzip", content: content})
		}
	}
	for _, each := range f.forms() {
		each.describe(k, mediaType, len(f.compressed) > 0)
	}
	return f, nil
}

func (f *file) forms() []*form { return append([]*form{f.plain}, f.compressed...) }

func readForm(from source, coding string) (f *form, err error) {
	f = &form{coding: coding, source: from}
	if from.size <= maxInMemory {
		f.content, err = from.readStart(from.size)
	}
	return f, err
}

func (s source) readStart(limit int64) ([]byte, error) {
	opened, err := s.open()
	if err != nil {
		return nil, err
	}
	defer func() { _ = opened.Close() }()
	content := make([]byte, min(s.size, limit))
	_, err = io.ReadFull(opened, content)
	return content, err
}

func compress(from source) ([]byte, error) {
	opened, err := from.open()
	if err != nil {
		return nil, err
	}
	defer func() { _ = opened.Close() }()
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	if _, err := io.Copy(w, opened); err != nil {
		return nil, err
	}
	err = w.Close()
	// The clone drops the buffer's spare room, which the cache would not count.
	return bytes.Clone(out.Bytes()), err
}

// describe gives a form its header. There is no Last-Modified: a file's time
// differs from node to node, and a rollback would take it backward.
func (f *form) describe(k key, mediaType string, varies bool) {
	size, identity := int64(len(f.content)), f.content
	if f.content == nil {
		// To hash a large file would delay its first byte.
		size, identity = f.source.size, fmt.Appendf(nil, "%q %q %q %q", k.build, k.folder, k.name, f.coding)
	}
	set := func(name, value string) { f.header = append(f.header, field{name, []string{value}}) }
	set("Content-Type", mediaType)
	set("Content-Length", strconv.FormatInt(size, 10))
	set("Etag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(identity)))
	set("Cache-Control", "no-cache")
	set("Accept-Ranges", "bytes")
	set("Torpor-Build", k.build)
	if varies {
		set("Vary", "Accept-Encoding")
	}
	if f.coding != "" {
		set("Content-Encoding", f.coding)
	}
}
