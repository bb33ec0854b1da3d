package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/core/fault"
	"torpor/internal/machine/disk"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

type exported struct {
	Host  string    `json:"host"`
	Point string    `json:"point"`
	Time  time.Time `json:"time"`
	File  string    `json:"file"`
	Bytes int64     `json:"bytes"`
}

func (c *console) hostExportCommand() *cobra.Command {
	var choice wire.PointChoice
	var out, incarnation string
	cmd := command("export NAME --out FILE.tar", "Save a host's data as a tar of plain files",
		"torpor host export acme.localhost --out acme.tar\ntorpor host export acme.localhost --at \"1h ago\" --out - | tar -t",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			done := exported{Host: args[0], File: out}
			download := func(w io.Writer) error { return c.download(ctx, node, incarnation, choice, w, &done) }
			if out == "-" {
				return download(c.stdout)
			}
			if err := writeAtomically(out, download); err != nil {
				return err
			}
			return c.result(done, "Exported point %s (%s) of %s to %s, %s.", done.Point, pointTime(done.Time), done.Host, out, size(done.Bytes))
		}))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case out == "-" && c.json:
			return Usagef("--out - and --json both need standard output; give --out a file")
		case out == "-" && c.showsOutput:
			return Usagef("--out - would write a tar to the terminal; redirect it, or give --out a file")
		}
		return nil
	}
	textVar(cmd, &out, "out", "the `FILE` to write, or - for standard output (required)")
	require(cmd, "out")
	choiceFlags(cmd, &choice)
	incarnationFlag(cmd, &incarnation)
	return cmd
}

func (c *console) download(ctx context.Context, node *client.Client, incarnation string, choice wire.PointChoice, w io.Writer, done *exported) error {
	stop := c.busy("Reading " + done.Host + " from the store")
	archive, err := node.Export(ctx, done.Host, incarnation, choice)
	stop()
	if err != nil {
		return err
	}
	defer func() { _ = archive.Close() }()
	update, stop := c.transfer("Exporting", archive.Bytes)
	defer stop()
	done.Point, done.Time = archive.Point, archive.Time
	done.Bytes, err = io.Copy(w, &progressReader{r: archive, update: update})
	return err
}

// writeAtomically replaces path with all that write produces, or leaves the file unchanged.
func writeAtomically(path string, write func(io.Writer) error) error {
	// The rename would replace a device or a symlink instead of writing to it.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fault.New(fault.Invalid, "%s is not a plain file; give --out a file's name, or - for standard output", path)
	}
	dir := filepath.Dir(path)
	f, err := os.CreateTemp(dir, ".torpor-export-*")
	if err != nil {
		return fault.New(fault.Invalid, "cannot write in %s: %w", dir, errors.Unwrap(err))
	}
	err = write(f)
	if err == nil {
		err = f.Sync()
	}
	err = errors.Join(err, f.Close())
	if err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%w\n%s was not written", err, path), os.Remove(f.Name()))
	}
	return disk.SyncDir(dir)
}
