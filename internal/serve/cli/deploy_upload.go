package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
	"torpor/internal/storage/build"
	"torpor/internal/storage/image"
)

// maxNamed is how many paths a note names.
const maxNamed = 10

// withBuild uploads a folder, an image or both, and then runs use.
func (c *console) withBuild(ctx context.Context, dir string, overrides config.Overrides, use func(node *client.Client, app, build string) error) error {
	source, err := c.scan(dir, overrides)
	if err != nil {
		return err
	}
	c.noteLeftOut(source.LeftOut)
	node, err := c.connect()
	if err != nil {
		return err
	}
	defer node.Close()
	err = c.upload(ctx, node, source)
	_ = source.Close() // it closes a file that has no name
	if err != nil {
		return err
	}
	return use(node, names.ShortApp(source.Config.Name), source.ID)
}

func (c *console) scan(dir string, overrides config.Overrides) (*build.Source, error) {
	defer c.busy("Reading " + dir)()
	return build.ScanWith(dir, overrides)
}

// noteLeftOut has a line for each rule.
func (c *console) noteLeftOut(all []build.LeftOut) {
	var rules []string
	paths := map[string][]string{}
	for _, left := range all {
		if paths[left.Rule] == nil && left.Rule != build.AsImage {
			rules = append(rules, left.Rule)
		}
		paths[left.Rule] = append(paths[left.Rule], left.Path)
	}
	for _, rule := range rules {
		named := strings.Join(paths[rule][:min(len(paths[rule]), maxNamed)], ", ")
		if more := len(paths[rule]) - maxNamed; more > 0 {
			named += fmt.Sprintf(" and %d more, which --dry-run lists", more)
		}
		if rule == build.ByDefault {
			c.notef("Left out: %s%s", named, howToBringBack(paths[rule]))
		} else {
			c.notef("Left out by %s: %s", rule, named)
		}
	}
}

func howToBringBack(paths []string) string {
	for _, path := range paths {
		// The .git at the top is never part of a build.
		if path != ".git" {
			return fmt.Sprintf("\n  to send one, add a line like !%s to .torporignore; for secrets, see: torpor env set --help", path)
		}
	}
	return ""
}

// target asks what the cluster takes. A node of the first release does not know the question, and takes only archives.
func target(ctx context.Context, node *client.Client, source *build.Source) (wire.BuildTarget, error) {
	takes, err := node.BuildTarget(ctx, source.Config.HasImage())
	if fault.CodeOf(err) == fault.NotFound || err == nil && !takes.ByFile {
		return takes, source.FitArchive()
	}
	return takes, err
}

func (c *console) addImage(ctx context.Context, source *build.Source, takes wire.BuildTarget) error {
	if !source.Config.HasImage() {
		return nil
	}
	var layer, layers, bytes atomic.Int64
	defer c.animate(func() string {
		if layers.Load() == 0 {
			return "Finding " + source.Config.Image.Ref
		}
		return fmt.Sprintf("Reading the image: layer %d of %d, %s", layer.Load(), layers.Load(), size(bytes.Load()))
	})()
	nodes := image.Target{Architecture: takes.Architecture, Limits: build.Limits{Bytes: takes.MaxBytes, Files: takes.MaxFiles}}
	return image.AddTo(ctx, source, nodes, func(current, total int, read int64) {
		layer.Store(int64(current))
		layers.Store(int64(total))
		bytes.Store(read)
	})
}

// upload completes the build, and sends what the cluster lacks of it.
func (c *console) upload(ctx context.Context, node *client.Client, source *build.Source) error {
	takes, err := target(ctx, node, source)
	if err != nil {
		return err
	}
	if err := c.addImage(ctx, source, takes); err != nil {
		return err
	}
	if _, err := node.Build(ctx, source.ID); fault.CodeOf(err) != fault.NotFound {
		return err
	}
	if !takes.ByFile {
		return c.uploadArchive(ctx, node, source)
	}
	err = c.uploadFiles(ctx, node, source)
	if fault.CodeOf(err) == fault.Stale {
		// The store lost a content between the question and the upload.
		err = c.uploadFiles(ctx, node, source)
	}
	return err
}

func (c *console) uploadArchive(ctx context.Context, node *client.Client, source *build.Source) error {
	update, stop := c.transfer("Uploading", source.Bytes)
	defer stop()
	return pipe(func(w io.Writer) error { return source.WriteArchive(w, update) }, func(archive io.Reader) error {
		_, err := node.PutBuild(ctx, source.ID, archive)
		return err
	})
}

func (c *console) uploadFiles(ctx context.Context, node *client.Client, source *build.Source) error {
	app := names.ShortApp(source.Config.Name)
	var missing wire.MissingContents
	err := pipe(func(w io.Writer) error { return source.WriteUpload(w, nil, nil) }, func(manifest io.Reader) (err error) {
		missing, err = node.MissingContents(ctx, app, source.ID, manifest)
		return err
	})
	if err != nil {
		return err
	}
	contents, bytes := source.Select(missing.Hashes)
	update, stop := c.transfer("Uploading", bytes)
	defer stop()
	return pipe(func(w io.Writer) error { return source.WriteUpload(w, contents, update) }, func(upload io.Reader) error {
		_, err := node.PutFiles(ctx, app, source.ID, upload)
		return err
	})
}
