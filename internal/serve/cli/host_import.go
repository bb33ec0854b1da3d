package cli

import (
	"context"
	"crypto/rand"
	"io"
	"os"
	"regexp"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/machine/datafolder"
	"torpor/internal/machine/untar"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

var (
	tarName          = regexp.MustCompile(`(?i)\.(tar|tar\.gz|tgz)$`)
	otherArchiveName = regexp.MustCompile(`(?i)\.(zip|7z|tar\.\w+|t[bx]z2?|tzst)$`)
)

func (c *console) importHost(ctx context.Context, node *client.Client, req wire.CreateHost, path string, timeout time.Duration) (host wire.Host, err error) {
	send := func(archive io.Reader) error {
		host, err = node.Import(ctx, req, rand.Text(), archive, timeout)
		return err
	}
	if path == "-" {
		defer c.busy("Importing")()
		err = send(cancellable(ctx, c.stdin))
	} else if archive, total := openArchive(path); archive != nil {
		defer func() { _ = archive.Close() }()
		update, stop := c.transfer("Importing", total)
		defer stop()
		err = send(&progressReader{r: archive, update: update})
	} else {
		err = c.sendFiles(path, send)
	}
	return host, err
}

// openArchive returns nil unless path is a tar by its name or its content. A
// path that cannot be read is explained when it is packed.
func openArchive(path string) (*os.File, int64) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil, 0
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, 0
	}
	if tarName.MatchString(path) || untar.Sniff(io.NewSectionReader(f, 0, info.Size())) {
		return f, info.Size()
	}
	_ = f.Close()
	return nil, 0
}

func (c *console) sendFiles(path string, send func(io.Reader) error) error {
	stop := c.busy("Reading " + path)
	total, err := datafolder.Measure(path)
	stop()
	if err != nil {
		return err
	}
	// As one file it would give the app a folder without its data.
	if info, err := os.Stat(path); err == nil && !info.IsDir() && otherArchiveName.MatchString(path) {
		return fault.New(fault.Invalid, "%s is not a tar or a gzipped tar; unpack it, and import the folder", path)
	}
	update, stop := c.transfer("Importing", total)
	defer stop()
	return pipe(func(w io.Writer) error { return datafolder.Pack(w, path, update) }, send)
}
