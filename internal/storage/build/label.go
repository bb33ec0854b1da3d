package build

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"torpor/internal/core/fault"
)

// A label is a line of totals, which saves Get a walk, and then the build's
// paths with NUL between them. Its file's time is the build's last use.
const labelTotals = "files %d bytes %d\n"

func (l listing) label() []byte {
	files, bytes := l.totals()
	return append(fmt.Appendf(nil, labelTotals, files, bytes), strings.Join(l.paths(), "\x00")...)
}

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
