package build

import (
	"os"
	"path/filepath"
	"strings"
)

// Transport says where an image is read from.
type Transport string

// The transports. Those on this machine are spelled as they are in a reference.
const (
	Registry      Transport = ""
	DockerArchive Transport = "docker-archive"
	OCILayout     Transport = "oci"
)

// ImageRef names an image.
type ImageRef struct {
	Transport Transport
	// Path is absolute, and empty for a Registry.
	Path string
	// Name is the reference in a registry. For a Path it is empty, or chooses among several images.
	Name string
}

// ParseImageRef reads a registry's reference, "docker-archive:FILE[:NAME]" or "oci:DIR[:NAME]". A relative path counts from dir.
func ParseImageRef(text, dir string) ImageRef {
	prefix, rest, hasColon := strings.Cut(text, ":")
	transport := Transport(prefix)
	if !hasColon || transport != DockerArchive && transport != OCILayout {
		return ImageRef{Name: strings.TrimPrefix(text, "docker://")}
	}
	absolute := func(path string) string {
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if full, err := filepath.Abs(path); err == nil {
			return full
		}
		return path
	}
	// A path may have a colon of its own.
	if _, err := os.Stat(absolute(rest)); err == nil {
		return ImageRef{Transport: transport, Path: absolute(rest)}
	}
	path, name, _ := strings.Cut(rest, ":")
	return ImageRef{Transport: transport, Path: absolute(path), Name: name}
}
