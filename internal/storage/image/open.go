package image

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"torpor/internal/storage/build"
)

const (
	// maxDocument bounds an index, a manifest or a configuration, which is read into memory.
	maxDocument = 4 << 20
	// maxIndexes bounds how many indexes may lead to an image.
	maxIndexes = 4
	maxLayers  = 1000

	nameAnnotation = "org.opencontainers.image.ref.name"
)

// open returns the image for an architecture, and the digest that pins it.
func open(ctx context.Context, ref build.ImageRef, architecture string) (v1.Image, v1.Hash, error) {
	switch ref.Transport {
	case build.DockerArchive:
		return openArchive(ref)
	case build.OCILayout:
		return openLayout(ref, architecture)
	default:
		return openRemote(ctx, ref.Name, architecture)
	}
}

// openArchive pins by the configuration's digest, which is Docker's image id, since an archive has no manifest of a registry.
func openArchive(ref build.ImageRef) (v1.Image, v1.Hash, error) {
	var tag *name.Tag
	if ref.Name != "" {
		parsed, err := name.NewTag(ref.Name)
		if err != nil {
			return nil, v1.Hash{}, err
		}
		tag = &parsed
	}
	opener := func() (io.ReadCloser, error) { return openMaybeZipped(ref.Path) }
	image, err := tarball.Image(opener, tag)
	if err != nil {
		return nil, v1.Hash{}, fmt.Errorf("%w; give a file that docker save wrote, as docker-archive:FILE, or as docker-archive:FILE:TAG if it has several images", err)
	}
	digest, err := image.ConfigName()
	return image, digest, err
}

func openMaybeZipped(path string) (io.ReadCloser, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	magic := make([]byte, 2)
	if _, err := f.ReadAt(magic, 0); err != nil || !bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		return f, nil
	}
	unzipped, err := gzip.NewReader(bufio.NewReader(f))
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{unzipped, f}, nil
}

func openLayout(ref build.ImageRef, architecture string) (v1.Image, v1.Hash, error) {
	index, err := layout.ImageIndexFromPath(ref.Path)
	if err != nil {
		return nil, v1.Hash{}, fmt.Errorf("%w; give a folder in the OCI layout, which has an index.json", err)
	}
	listed, err := index.IndexManifest()
	if err != nil {
		return nil, v1.Hash{}, err
	}
	var names []string
	var chosen []v1.Descriptor
	for _, item := range listed.Manifests {
		itemName := item.Annotations[nameAnnotation]
		if itemName != "" && !slices.Contains(names, itemName) {
			names = append(names, itemName)
		}
		if ref.Name == "" || ref.Name == itemName {
			chosen = append(chosen, item)
		}
	}
	differ := slices.ContainsFunc(chosen, func(item v1.Descriptor) bool { return item.Digest != chosen[0].Digest })
	if len(chosen) == 0 || ref.Name == "" && len(names) > 1 && differ {
		return nil, v1.Hash{}, fmt.Errorf("the folder names these images: %.300s; choose one as oci:DIR:NAME", joinOrNothing(names))
	}
	return choose(index, chosen, architecture, maxIndexes)
}

func joinOrNothing(items []string) string { return cmp.Or(strings.Join(items, ", "), "nothing") }

// choose returns the image for an architecture among some of an index's items.
func choose(index v1.ImageIndex, items []v1.Descriptor, architecture string, depth int) (v1.Image, v1.Hash, error) {
	var platforms []string
	var fitting []v1.Descriptor
	for _, item := range items {
		switch p := item.Platform; {
		case p == nil, p.OS == "linux" && p.Architecture == architecture:
			fitting = append(fitting, item)
		case p.OS != "unknown": // an attestation has that
			platforms = append(platforms, p.String())
		}
	}
	if len(fitting) == 0 {
		return nil, v1.Hash{}, wrongPlatform(platforms, architecture)
	}
	item := slices.MinFunc(fitting, func(a, b v1.Descriptor) int { return cmp.Compare(variantOf(a), variantOf(b)) })
	if item.Size > maxDocument || depth == 0 {
		return nil, v1.Hash{}, errors.New("its index is too large or too deep")
	}
	if !item.MediaType.IsIndex() {
		image, err := index.Image(item.Digest)
		if err != nil {
			return nil, v1.Hash{}, err
		}
		return image, item.Digest, checkDocuments(image, item.Digest)
	}
	inner, err := index.ImageIndex(item.Digest)
	if err != nil {
		return nil, v1.Hash{}, err
	}
	if err := checkDigest("index", inner.RawManifest, item.Digest); err != nil {
		return nil, v1.Hash{}, err
	}
	listed, err := inner.IndexManifest()
	if err != nil {
		return nil, v1.Hash{}, err
	}
	return choose(inner, listed.Manifests, architecture, depth-1)
}

// variantOf sorts the variant that most processors run first, and an item that names no platform last.
func variantOf(item v1.Descriptor) string {
	if item.Platform == nil {
		return "~"
	}
	return item.Platform.Variant
}

// checkDocuments checks the chain from a digest to the configuration, which has the digests of the layers.
func checkDocuments(image v1.Image, digest v1.Hash) error {
	if err := checkDigest("manifest", image.RawManifest, digest); err != nil {
		return err
	}
	manifest, err := image.Manifest()
	switch {
	case err != nil:
		return err
	case !manifest.Config.MediaType.IsConfig():
		return fmt.Errorf("it is no container image, but a %.100q", manifest.Config.MediaType)
	case manifest.Config.Size > maxDocument || manifest.Config.Size < 0:
		return fmt.Errorf("its configuration is over the fixed limit of %d MiB", maxDocument>>20)
	}
	return checkDigest("configuration", image.RawConfigFile, manifest.Config.Digest)
}

func checkDigest(what string, read func() ([]byte, error), want v1.Hash) error {
	raw, err := read()
	if err != nil {
		return err
	}
	got, _, err := v1.SHA256(bytes.NewReader(raw))
	if err == nil && got != want {
		return fmt.Errorf("its %s has the digest %s, not %s", what, got, want)
	}
	return err
}
