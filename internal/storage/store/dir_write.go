package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Temporary files lie in the root, where one short listing finds them all.
	// No key has a plus sign, so they are never taken for objects.
	tempPrefix = "+tmp-"
	// tempLife is the age at which a temporary file counts as abandoned. A younger
	// one may belong to another node that shares the directory.
	tempLife = time.Hour
	// unflushed marks a folder whose own name may not be on disk yet. The mark
	// is in the file system because the folder's maker may be another process,
	// or a dead one.
	unflushed = unix.S_ISVTX

	deleteBatch = 1000
)

func (d *dir) Put(ctx context.Context, key string, data []byte) error {
	return d.call(ctx, putTimeout(len(data)), func(ctx context.Context, root int) error {
		d.sweep(root)
		temp := tempPrefix + rand.Text()
		err := d.writeTemp(root, temp, data)
		if err == nil {
			err = d.publish(ctx, root, temp, key, len(data) == 0)
		}
		if err != nil {
			_ = unix.Unlinkat(root, temp, 0) // a sweep removes what this cannot
		}
		return err
	})
}

func (d *dir) writeTemp(root int, name string, data []byte) error {
	file, err := openAt(root, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err == nil {
		err = d.flush(file)
	}
	return errors.Join(err, file.Close())
}

// publish renames temp to key, and starts again whenever a Delete prunes the
// folder before the object is in it.
func (d *dir) publish(ctx context.Context, root int, temp, key string, empty bool) error {
	for {
		if err := contextError(ctx); err != nil {
			return err
		}
		folder, err := d.durableFolder(root, path.Dir(key))
		if err == nil {
			err = renameInto(root, temp, fd(folder), path.Base(key), empty)
			if err == nil {
				err = d.flush(folder)
			}
			release(folder)
		}
		if !errors.Is(err, unix.ENOENT) {
			return err
		}
		if _, err := statAt(root, temp); err != nil {
			return fmt.Errorf("the temporary file was removed: %w", err)
		}
	}
}

// renameInto renames the temporary file to name in folder.
func renameInto(root int, temp string, folder int, name string, empty bool) error {
	// Some file systems hide a name from a listing while it is being replaced.
	// A marker that is written again must never vanish, so it stays as it is.
	if empty {
		if old, err := statAt(folder, name); err == nil && old.Mode&unix.S_IFMT == unix.S_IFREG && old.Size == 0 {
			return uninterrupted(func() error { return unix.Unlinkat(root, temp, 0) })
		}
	}
	return os.NewSyscallError("rename", uninterrupted(func() error { return unix.Renameat(root, temp, folder, name) }))
}

// durableFolder opens a folder, making it if need be, once the whole path to it
// is durable. A folder loses its unflushed mark only after its parent has, so
// checking one existing folder covers all those above it.
func (d *dir) durableFolder(root int, name string) (*os.File, error) {
	folder, err := openFolder(root, name)
	if name == "." || err != nil && !errors.Is(err, unix.ENOENT) {
		return folder, err
	}
	if err == nil {
		var stat unix.Stat_t
		if unix.Fstat(fd(folder), &stat) == nil && stat.Mode&unflushed == 0 {
			return folder, nil
		}
		release(folder)
	}
	parent, err := d.durableFolder(root, path.Dir(name))
	if err != nil {
		return nil, err
	}
	defer release(parent)
	err = uninterrupted(func() error { return unix.Mkdirat(fd(parent), path.Base(name), 0o700|unflushed) })
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, fmt.Errorf("make the folder %s: %w", name, err)
	}
	folder, err = openAt(fd(parent), path.Base(name), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW)
	if err != nil {
		return nil, err
	}
	if err := d.flushShared(parent); err != nil {
		release(folder)
		return nil, err
	}
	_ = folder.Chmod(0o700) // a mark that stays costs only a flush
	return folder, nil
}

// inode identifies a folder, even after another folder has taken its name.
type inode struct{ device, number uint64 }

func inodeOf(stat unix.Stat_t) inode {
	return inode{uint64(stat.Dev), stat.Ino} //nolint:unconvert // the type of Dev differs between systems
}

// flushShared returns after a flush of folder that began after the call. Writers
// who make folders side by side, as for new hosts, would otherwise each flush their parent.
func (d *dir) flushShared(folder *os.File) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd(folder), &stat); err != nil {
		return os.NewSyscallError("fstat", err)
	}
	// No caller leaves early, since the others may be relying on its descriptor.
	_, err := d.flushes.Next(context.Background(), inodeOf(stat), func() (struct{}, error) { return struct{}{}, d.flush(folder) })
	return err
}

// sweep removes the temporary files of writers that died. Put calls it, so that
// an idle store needs no timer. A file that cannot be removed is left for the next sweep.
func (d *dir) sweep(root int) {
	last, now := d.swept.Load(), time.Now()
	if last != nil && now.Sub(*last) < tempLife {
		return
	}
	if !d.swept.CompareAndSwap(last, new(now)) {
		return
	}
	folder, err := openFolder(root, ".")
	if err != nil {
		return
	}
	defer release(folder)
	names, _ := folder.Readdirnames(-1)
	for _, name := range names {
		if !strings.HasPrefix(name, tempPrefix) {
			continue
		}
		if stat, err := statAt(root, name); err == nil && now.Sub(time.Unix(stat.Mtim.Unix())) > tempLife {
			_ = unix.Unlinkat(root, name, 0)
		}
	}
}

func (d *dir) Delete(ctx context.Context, keys ...string) error {
	for chunk := range slices.Chunk(keys, deleteBatch) {
		byFolder := map[string][]string{}
		for _, key := range chunk {
			byFolder[path.Dir(key)] = append(byFolder[path.Dir(key)], path.Base(key))
		}
		for folder, names := range byFolder {
			err := d.call(ctx, callTimeout, func(_ context.Context, root int) error { return d.remove(root, folder, names) })
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *dir) remove(root int, name string, objects []string) error {
	folder, err := openFolder(root, name)
	if absent(err) {
		return nil
	}
	if err != nil {
		return err
	}
	defer release(folder)
	for _, object := range objects {
		err := uninterrupted(func() error { return unix.Unlinkat(fd(folder), object, 0) })
		if err != nil && !absent(err) && !errors.Is(err, unix.EISDIR) {
			return fmt.Errorf("remove %s/%s: %w", name, object, err)
		}
	}
	if err := d.flush(folder); err != nil {
		return err
	}
	// Only an empty folder can be removed, and one that stays is never listed.
	for name != "." && unix.Unlinkat(root, name, unix.AT_REMOVEDIR) == nil {
		name = path.Dir(name)
	}
	return nil
}

// Purge finds nothing, since a directory keeps no old versions.
func (d *dir) Purge(context.Context, string) (bool, error) { return false, nil }
