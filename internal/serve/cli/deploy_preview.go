package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"torpor/internal/core/config"
	"torpor/internal/core/names"
	"torpor/internal/serve/client"
	"torpor/internal/storage/build"
)

// preview is the result of deploy --dry-run.
type preview struct {
	App     string        `json:"app"`
	Build   string        `json:"build"`
	Files   int           `json:"files"`
	Bytes   int64         `json:"bytes"`
	Image   string        `json:"image,omitempty"`
	Digest  string        `json:"digest,omitempty"`
	Paths   []previewFile `json:"paths"`
	LeftOut []previewLeft `json:"left_out"`
}

type previewFile struct {
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
}

type previewLeft struct {
	Path string `json:"path"`
	Rule string `json:"rule"`
}

// previewBuild needs a node only for an image, whose platform is the workers'.
func (c *console) previewBuild(ctx context.Context, dir string, overrides config.Overrides) error {
	source, err := c.scan(dir, overrides)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	if source.Config.HasImage() {
		err := c.withNode(func(ctx context.Context, node *client.Client, _ []string) error {
			takes, err := target(ctx, node, source)
			if err != nil {
				return err
			}
			return c.addImage(ctx, source, takes)
		})(ctx, nil)
		if err != nil {
			return err
		}
	}
	p := previewOf(source)
	return c.result(p, "%s", p.describe())
}

func previewOf(source *build.Source) preview {
	p := preview{
		App: names.ShortApp(source.Config.Name), Build: source.ID, Files: source.Files, Bytes: source.Bytes,
		Image: source.Config.Image.Ref, Digest: source.Config.Image.Digest, LeftOut: []previewLeft{},
	}
	files := source.Manifest().Files
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if e := files[path]; e.Kind != build.Folder {
			p.Paths = append(p.Paths, previewFile{path, e.Size})
		}
	}
	for _, left := range source.LeftOut {
		p.LeftOut = append(p.LeftOut, previewLeft(left))
	}
	return p
}

func (p preview) describe() string {
	sent, left := [][]string{{"FILE", "SIZE"}}, [][]string{{"LEFT OUT", "RULE"}}
	for _, f := range p.Paths {
		sent = append(sent, []string{f.Path, size(f.Bytes)})
	}
	var byDefault []string
	for _, l := range p.LeftOut {
		left = append(left, []string{l.Path, l.Rule})
		if l.Rule == build.ByDefault {
			byDefault = append(byDefault, l.Path)
		}
	}
	parts := []string{table(sent)}
	if len(p.LeftOut) > 0 {
		parts = append(parts, table(left)+howToBringBack(byDefault))
	}
	if p.Image != "" {
		parts = append(parts, fmt.Sprintf("The image is %s, with the digest %s.", p.Image, p.Digest))
	}
	parts = append(parts, fmt.Sprintf("Build %s of %s would have %d files, of %s. Nothing was sent.", shortID(p.Build), p.App, p.Files, size(p.Bytes)))
	return strings.Join(parts, "\n\n")
}
