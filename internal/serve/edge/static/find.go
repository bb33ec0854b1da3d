package static

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"torpor/internal/core/config"
	"torpor/internal/network/admission"
	"torpor/internal/storage/build"
)

// ErrNoFile says that the folder has no such file that may be served.
var ErrNoFile = errors.New("no such static file")

// folder is a [static] folder on this node's disk.
type folder struct {
	// root is that of the build or its image, and inRoot the folder's path in there.
	root, inRoot string
	// path has no symlink below root.
	path string
}

// source is a regular file. Its name has no symlink.
type source struct {
	folder, name string
	size         int64
}

func findFolder(ctx context.Context, builds admission.Builds, k key) (folder, error) {
	if len(k.name) > build.MaxPath || isHidden(k.name) {
		return folder{}, ErrNoFile
	}
	root, err := builds.Root(ctx, k.build, path.IsAbs(k.folder))
	if err != nil {
		return folder{}, err
	}
	resolved, err := securejoin.SecureJoin(root, k.folder)
	return folder{root: root, inRoot: k.folder, path: resolved}, err
}

// find follows symlinks as if the root were the machine's, and then judges the place that they lead to.
func (f folder) find(name string) (source, error) {
	resolved, err := securejoin.SecureJoin(f.root, f.inRoot+"/"+name)
	if err != nil {
		// The name is too long, has a NUL or leads into a loop.
		return source{}, ErrNoFile
	}
	name, inside := strings.CutPrefix(resolved, f.path+"/")
	if !inside || isHidden(name) {
		return source{}, ErrNoFile
	}
	info, err := os.Lstat(resolved)
	if err != nil || !info.Mode().IsRegular() || f.isConfig(info) {
		return source{}, ErrNoFile
	}
	return source{folder: f.path, name: name, size: info.Size()}, nil
}

// isConfig recognises the configuration under another name, since torpor.toml may be a symlink.
func (f folder) isConfig(info fs.FileInfo) bool {
	resolved, err := securejoin.SecureJoin(f.root, config.FileName)
	if err != nil {
		return false
	}
	configInfo, err := os.Lstat(resolved)
	return err == nil && os.SameFile(info, configInfo)
}

func isHidden(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if part == config.FileName || strings.HasPrefix(part, ".") && part != ".well-known" {
			return true
		}
	}
	return false
}

func (s source) open() (*os.File, error) { return os.OpenInRoot(s.folder, s.name) }
