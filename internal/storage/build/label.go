package build

import (
	"bufio"
	"fmt"
	"maps"
	"os"
	"strings"

	"torpor/internal/core/fault"
)

// A label is a line of totals, which saves Get a walk. Its file's time is the build's last use.
// The first release wrote no manifest, and put the build's paths after that line, with NUL between them.
const labelTotals = "files %d bytes %d\n"

func readTotals(path string) (files int, bytes int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, 0, err
	}
	defer func() { _ = f.Close() }()
	if _, err := fmt.Fscanf(bufio.NewReader(f), labelTotals, &files, &bytes); err != nil {
		return 0, 0, fault.New(fault.NotFound, "%s is damaged (%w); deploy the build again", path, err)
	}
	return files, bytes, nil
}

func readPaths(path string) (map[string]bool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	_, list, _ := strings.Cut(string(text), "\n")
	paths := map[string]bool{}
	for name := range strings.SplitSeq(list, "\x00") {
		paths[name] = true
	}
	return paths, nil
}

func (m *Manifest) label() []byte {
	files, bytes := m.Totals()
	return fmt.Appendf(nil, labelTotals, files, bytes)
}

// listUnhashed lists a build that has its paths in its label, and no manifest.
func (c *Cache) listUnhashed(id string) (*Manifest, error) {
	m := &Manifest{Files: Listing{}}
	if err := m.Files.list(c.Path(id), ".", &filter{}); err != nil {
		return nil, err
	}
	original, err := readPaths(c.labelPath(id))
	// An app that shares the daemon's user can add files, as Python does with its caches.
	maps.DeleteFunc(m.Files, func(name string, _ Entry) bool { return !original[name] })
	return m, err
}
