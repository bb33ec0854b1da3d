package daemon

import (
	"fmt"
	"io"
	"os"

	"torpor/actors/host"
	"torpor/internal/core/config"
	"torpor/internal/serve/edge"
)

// pageFile is a flag that reads an HTML file at once, so that a mistake stops the node's start.
type pageFile struct{ config.Page }

func (p *pageFile) String() string { return p.File }

func (p *pageFile) Type() string { return "file" }

func (p *pageFile) Set(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	raw, err := io.ReadAll(io.LimitReader(f, config.MaxPage+1))
	if err != nil {
		return err
	}
	html, err := config.DecodePage(raw)
	if err != nil {
		return fmt.Errorf("the file %w", err)
	}
	p.Page = config.Page{File: path, HTML: html}
	return nil
}

func (n *node) pages() edge.Pages {
	return edge.Pages{UnknownHost: n.opts.unknownHostPage.HTML, Of: func(name string) config.Pages {
		s := n.cluster.State()
		c, _ := s.Resolve(name)
		return host.ConfigOf(s, c).Pages
	}}
}
