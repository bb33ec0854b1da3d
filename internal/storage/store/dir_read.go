package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

func (d *dir) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	var body *fileBody
	err := d.call(ctx, callTimeout, func(_ context.Context, root int) error {
		file, err := openAt(root, key, unix.O_RDONLY|unix.O_NOFOLLOW)
		if absent(err) {
			return ErrNotFound
		}
		if err != nil {
			return err
		}
		info, err := file.Stat()
		if err == nil && info.IsDir() {
			err = ErrNotFound
		}
		if err != nil {
			release(file)
			return err
		}
		size := max(info.Size()-offset, 0)
		if length >= 0 {
			size = min(size, length)
		}
		// If the call fails after this, the file's finalizer closes it.
		body = &fileBody{ctx: ctx, file: file, section: io.NewSectionReader(file, offset, size)}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return body, nil
}

func (d *dir) Exists(ctx context.Context, keys ...string) ([]bool, error) {
	found := make([]bool, len(keys))
	err := d.call(ctx, callTimeout, func(_ context.Context, root int) error {
		for i, key := range keys {
			stat, err := statAt(root, key)
			switch {
			case absent(err):
			case err != nil:
				return fmt.Errorf("stat %s: %w", key, err)
			default:
				found[i] = stat.Mode&unix.S_IFMT != unix.S_IFDIR
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

type fileBody struct {
	ctx     context.Context
	file    *os.File
	section *io.SectionReader
}

func (b *fileBody) Read(p []byte) (int, error) {
	if err := contextError(b.ctx); err != nil {
		return 0, err
	}
	return b.section.Read(p)
}

func (b *fileBody) Close() error { return b.file.Close() }

func (d *dir) List(ctx context.Context, prefix, after string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) { d.walk(ctx, prefix, after, yield) }
}

// walk yields the objects below prefix, and reports whether the listing should continue.
func (d *dir) walk(ctx context.Context, prefix, after string, yield func(Object, error) bool) bool {
	entries, err := d.entries(ctx, prefix, after)
	if err != nil {
		yield(Object{}, err)
		return false
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Key, "/") {
			if !d.walk(ctx, entry.Key, after, yield) {
				return false
			}
		} else if entry.Key > after && !yield(entry, nil) {
			return false
		}
	}
	return true
}

// entries reads one folder. The key of a subfolder ends in a slash, which
// sorts the subfolder where its objects belong: "a/b" comes after "a.b".
func (d *dir) entries(ctx context.Context, prefix, after string) ([]Object, error) {
	var entries []Object
	err := d.call(ctx, callTimeout, func(ctx context.Context, root int) error {
		return scan(ctx, root, prefix, after, func(entry Object) bool {
			entries = append(entries, entry)
			return true
		})
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(entries, byKey)
	return slices.CompactFunc(entries, func(a, b Object) bool { return a.Key == b.Key }), nil
}

// scan visits a folder's entries in no order until visit returns false. It
// skips entries whose keys, and all keys below them, cannot sort later than after.
func scan(ctx context.Context, root int, prefix, after string, visit func(Object) bool) error {
	folder, err := openFolder(root, prefix)
	if absent(err) {
		return nil
	}
	if err != nil {
		return err
	}
	defer release(folder)
	for ctx.Err() == nil {
		names, err := folder.Readdirnames(256)
		if errors.Is(err, io.EOF) || absent(err) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, name := range names {
			key := prefix + name
			// "0" is the character after the slash.
			if !validPart(name) || key+"0" <= after {
				continue
			}
			entry := Object{Key: key}
			stat, err := statAt(fd(folder), name)
			switch {
			case absent(err):
				continue
			case err != nil:
				return fmt.Errorf("stat %s: %w", key, err)
			case stat.Mode&unix.S_IFMT == unix.S_IFDIR:
				entry.Key += "/"
			case stat.Mode&unix.S_IFMT == unix.S_IFREG:
				entry.Size = stat.Size
			default:
				return fmt.Errorf("%s is neither a file nor a folder; put back what it replaced, or remove it", key)
			}
			if !visit(entry) {
				return nil
			}
		}
	}
	return contextError(ctx)
}

func (d *dir) Folders(ctx context.Context, prefix string) ([]string, error) {
	entries, err := d.entries(ctx, prefix, "")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		name, isFolder := strings.CutSuffix(entry.Key[len(prefix):], "/")
		if !isFolder {
			continue
		}
		var used bool
		err := d.call(ctx, callTimeout, func(ctx context.Context, root int) (err error) {
			used, err = hasObject(ctx, root, entry.Key)
			return err
		})
		if err != nil {
			return nil, err
		}
		if used {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

func hasObject(ctx context.Context, root int, prefix string) (found bool, err error) {
	var below error
	err = scan(ctx, root, prefix, "", func(entry Object) bool {
		found = !strings.HasSuffix(entry.Key, "/")
		if !found {
			found, below = hasObject(ctx, root, entry.Key)
		}
		return !found && below == nil
	})
	return found, errors.Join(err, below)
}
