package build

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"iter"

	"torpor/internal/core/config"
)

const idLength = 40

// Manifest is all of a build but the content of its files.
type Manifest struct {
	// App is the full name that the build's configuration gives.
	App       string
	Overrides config.Overrides
	Files     Listing
	// Image is nil for a build that is only a folder.
	Image *Image

	// sorted, unless it is empty, has the sorted paths of the folder and of the image. It saves each use a sort.
	sorted [2][]string
}

// Image is a container image whose layers are flattened into one tree.
type Image struct {
	Settings
	Files Listing
}

// Settings are what an image's own configuration says.
type Settings struct {
	Digest, Architecture string
	// Command is the entrypoint with its arguments.
	Command, Env              []string
	WorkDir, User, StopSignal string
	// Ports are like "80/tcp".
	Ports, Volumes []string
}

// FitsArchive reports whether a tar, as the first release reads it, says all that the manifest does.
func (m *Manifest) FitsArchive() bool {
	for _, e := range m.Files {
		if !e.Modified.IsZero() {
			return false
		}
	}
	return m.Image == nil && m.Overrides == config.Overrides{}
}

// ID hashes the manifest. A build that fits an archive has the same ID however it is sent.
func (m *Manifest) ID() string {
	h := sha256.New()
	w := bufio.NewWriter(h)
	// A hash takes everything, so no write here fails.
	if m.FitsArchive() {
		m.describe(w)
	} else {
		_, _ = w.WriteString("torpor build 2\x00")
		m.describeInFull(w)
	}
	_ = w.Flush()
	return hex.EncodeToString(h.Sum(nil))[:idLength]
}

// describe ends each field with NUL, since no path or target has one.
func (m *Manifest) describe(w io.Writer) {
	_, _ = io.WriteString(w, "torpor build 1\x00")
	var line []byte
	for at, e := range m.all() {
		line = append(append(line[:0], byte(e.Kind), 0), at.name...)
		line = append(append(line, 0), e.Target...)
		if e.isFile() {
			line = hex.AppendEncode(line, e.Hash[:])
		}
		line = append(line, 0)
		_, _ = w.Write(line)
	}
}

// describeInFull puts a length before each list and each text that may contain NUL.
func (m *Manifest) describeInFull(w io.Writer) {
	texts := func(list ...string) {
		_, _ = fmt.Fprintf(w, "%d\x00", len(list))
		for _, text := range list {
			_, _ = fmt.Fprintf(w, "%d\x00%s", len(text), text)
		}
	}
	entries := func(l Listing) {
		_, _ = fmt.Fprintf(w, "%d\x00", len(l))
		for _, name := range l.paths() {
			e := l[name]
			_, _ = fmt.Fprintf(w, "%c\x00%s\x00%s\x00%x %d %d %o %d %d\x00",
				e.Kind, name, e.Target, e.Hash[:], e.Modified.Unix(), e.Modified.Nanosecond(), e.Mode, e.UID, e.GID)
		}
	}
	texts(m.Overrides.Name, m.Overrides.Image, fmt.Sprint(m.Overrides.Port))
	entries(m.Files)
	if image := m.Image; image != nil {
		texts(image.Digest, image.Architecture, image.WorkDir, image.User, image.StopSignal)
		texts(image.Command...)
		texts(image.Env...)
		texts(image.Ports...)
		texts(image.Volumes...)
		entries(image.Files)
	}
}

// Totals counts the files and links of the folder and the image, and their bytes.
func (m *Manifest) Totals() (files int, bytes int64) {
	files, bytes = m.Files.totals()
	imageFiles, imageBytes := m.imageFiles().totals()
	return files + imageFiles, bytes + imageBytes
}

func (m *Manifest) imageFiles() Listing {
	if m.Image == nil {
		return nil
	}
	return m.Image.Files
}

// location is where an entry is in a build.
type location struct {
	inImage bool
	name    string
}

func (m *Manifest) entry(at location) Entry {
	if at.inImage {
		return m.imageFiles()[at.name]
	}
	return m.Files[at.name]
}

// all yields the folder's entries and then the image's, each in the order of their paths.
func (m *Manifest) all() iter.Seq2[location, Entry] {
	return func(yield func(location, Entry) bool) {
		for i, l := range []Listing{m.Files, m.imageFiles()} {
			paths := m.sorted[i]
			if len(paths) == 0 {
				paths = l.paths()
			}
			for _, name := range paths {
				if !yield(location{inImage: i == 1, name: name}, l[name]) {
					return
				}
			}
		}
	}
}

// Contents returns each content that is not empty once, in the order of the paths.
func (m *Manifest) Contents() []Content {
	var contents []Content
	seen := make(map[Content]bool, len(m.Files)+len(m.imageFiles()))
	for _, e := range m.all() {
		if e.Size > 0 && !seen[e.Content] {
			seen[e.Content] = true
			contents = append(contents, e.Content)
		}
	}
	return contents
}

// locate returns, for each content, a file that has it.
func (m *Manifest) locate() map[Content]location {
	found := make(map[Content]location, len(m.Files)+len(m.imageFiles()))
	for i, l := range []Listing{m.imageFiles(), m.Files} {
		for name, e := range l {
			if e.isFile() {
				found[e.Content] = location{inImage: i == 0, name: name}
			}
		}
	}
	return found
}

// EachContent yields the content of each file, in no order.
func (m *Manifest) EachContent() iter.Seq[Content] {
	return func(yield func(Content) bool) {
		for _, l := range []Listing{m.Files, m.imageFiles()} {
			for _, e := range l {
				if e.isFile() && !yield(e.Content) {
					return
				}
			}
		}
	}
}
