package image

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"torpor/internal/core/fault"
	"torpor/internal/storage/build"
)

const (
	// A layer may have layerOverhead bytes beside its files' content, and entryOverhead for each entry.
	layerOverhead = 4 << 20
	entryOverhead = 16 << 10
)

// flatten applies an image's layers to an empty tree. Each must have its digest in digests.
func flatten(ctx context.Context, image v1.Image, digests []v1.Hash, t *tree, progress Progress) (build.Listing, error) {
	if len(digests) > maxLayers {
		return nil, fault.New(fault.TooLarge, "it has more than the fixed limit of %d layers", maxLayers)
	}
	layers, err := image.Layers()
	if err != nil {
		return nil, err
	}
	if len(layers) != len(digests) {
		return nil, fmt.Errorf("it has %d layers, and its configuration lists %d", len(layers), len(digests))
	}
	for i, layer := range layers {
		err := applyChecked(t, layer, digests[i], func() error {
			if progress != nil {
				progress(i+1, len(layers), t.contents.size)
			}
			return ctx.Err()
		})
		if err != nil {
			return nil, fmt.Errorf("layer %d of %d: %w", i+1, len(layers), err)
		}
	}
	return t.listing()
}

func applyChecked(t *tree, layer v1.Layer, want v1.Hash, tick func() error) error {
	plain, err := layer.Uncompressed()
	if err != nil {
		return err
	}
	defer func() { _ = plain.Close() }()
	sum := sha256.New()
	if err := t.applyLayer(io.TeeReader(plain, sum), tick); err != nil {
		return err
	}
	if got := "sha256:" + hex.EncodeToString(sum.Sum(nil)); got != want.String() {
		return fmt.Errorf("its content has the digest %s, not %s", got, want)
	}
	return nil
}

// applyLayer reads a layer to its very end, where its digests are checked. It stops if tick, which it calls at each read, fails.
func (t *tree) applyLayer(r io.Reader, tick func() error) error {
	t.layer++
	budget := &budgetReader{r: r, left: layerOverhead, tick: tick}
	archive := tar.NewReader(budget)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, budget)
			return err
		} else if err != nil {
			return err
		}
		budget.left += entryOverhead
		if header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeGNUSparse {
			if err := t.reserve(header.Size); err != nil {
				return err
			}
			budget.left += header.Size
		}
		if err := t.apply(header, archive); err != nil {
			return err
		}
	}
}

// budgetReader ends a layer that goes on without giving files.
type budgetReader struct {
	r    io.Reader
	left int64
	tick func() error
}

func (b *budgetReader) Read(p []byte) (int, error) {
	if b.left < 0 {
		return 0, fault.New(fault.TooLarge, "it has far more headers and padding than its files need")
	}
	if err := b.tick(); err != nil {
		return 0, err
	}
	n, err := b.r.Read(p)
	b.left -= int64(n)
	return n, err
}
