package build

import (
	"bufio"
	"encoding/hex"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"

	"torpor/internal/core/fault"
)

// An upload is one zstd stream: a manifest, and then any of its contents, each as its hash and its bytes.
const uploadWindow = 4 << 20

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// Select returns those of the build's contents whose hashes are listed, and their size.
func (s *Source) Select(hashes []string) (contents []Content, bytes int64) {
	slices.Sort(hashes)
	for _, content := range s.manifest.Contents() {
		if _, listed := slices.BinarySearch(hashes, content.Hash.String()); listed {
			contents = append(contents, content)
			bytes += content.Size
		}
	}
	return contents, bytes
}

// WriteUpload writes the manifest and the given contents. It calls progress, if not nil, with how many of their bytes are done.
func (s *Source) WriteUpload(w io.Writer, contents []Content, progress func(doneBytes int64)) error {
	zipped, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(uploadWindow))
	if err != nil {
		return err
	}
	if err := s.writeUpload(zipped, contents, progress); err != nil {
		// Reset waits for the encoder's goroutines, and leaves the stream without an end.
		zipped.Reset(io.Discard)
		return err
	}
	return zipped.Close()
}

func (s *Source) writeUpload(w io.Writer, contents []Content, progress func(int64)) error {
	if err := s.manifest.Encode(w); err != nil {
		return err
	}
	if len(contents) == 0 {
		return nil
	}
	counted, buf, files := &progressWriter{w: w, progress: progress}, make([]byte, copyBuffer), s.manifest.locate()
	for _, content := range contents {
		if _, err := w.Write(content.Hash[:]); err != nil {
			return err
		}
		if err := opener(s.open).copyUnchanged(counted, files[content], content, buf); err != nil {
			return err
		}
	}
	return nil
}

// Upload is what WriteUpload wrote, on its way into a node.
type Upload struct {
	Manifest *Manifest
	rest     *bufio.Reader
}

// OpenUpload reads an upload's manifest, and checks that it is the build id of app, and within the cache's limits.
func (c *Cache) OpenUpload(app, id string, r io.Reader) (*Upload, error) {
	if err := CheckID(id); err != nil {
		return nil, err
	}
	// With no concurrency the decoder has no goroutine, and so needs no Close.
	unzipped, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(2*uploadWindow))
	if err != nil {
		return nil, err
	}
	u := &Upload{rest: bufio.NewReaderSize(unzipped, copyBuffer)}
	u.Manifest, err = DecodeManifest(u.rest, c.limits)
	if err != nil {
		return nil, err
	}
	if got := u.Manifest.ID(); got != id {
		return nil, fault.New(fault.InvalidBuild, "the upload contains build %s, not %s; deploy again", got, id)
	}
	if u.Manifest.App != app {
		return nil, fault.New(fault.InvalidBuild, "the upload is for the app %.80q, not for %s", u.Manifest.App, app)
	}
	return u, nil
}

// Each calls visit for each content that was sent, and skips what visit leaves unread.
func (u *Upload) Each(visit func(Content, io.Reader) error) error {
	expected := make(map[Hash]Content, len(u.Manifest.Files))
	for content := range u.Manifest.EachContent() {
		expected[content.Hash] = content
	}
	for {
		var hash Hash
		if _, err := io.ReadFull(u.rest, hash[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return unreadable(err)
		}
		content, ok := expected[hash]
		if !ok {
			return fault.New(fault.InvalidBuild, "the build is refused: the content %s is not in its manifest, or was sent twice", hash)
		}
		delete(expected, hash)
		body := &sentContent{r: u.rest, left: content.Size}
		if err := visit(content, body); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, body); err != nil {
			return err
		}
	}
}

// sentContent reads one content of an upload, and keeps the sender's faults from being taken for the node's.
type sentContent struct {
	r    io.Reader
	left int64
}

func (s *sentContent) Read(p []byte) (int, error) {
	if s.left == 0 {
		return 0, io.EOF
	}
	n, err := s.r.Read(p[:min(int64(len(p)), s.left)])
	s.left -= int64(n)
	if err != nil && s.left > 0 {
		return n, unreadable(err)
	}
	return n, nil
}
