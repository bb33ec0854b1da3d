package disk

import (
	"context"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// maxDepth bounds the descriptors that one walk has open.
const maxDepth = 256

// Usage adds up the space that files take, each file once. It leaves out what it cannot read.
type Usage struct {
	// Since is the time from which a file counts as changed.
	Since time.Time
	// Bytes is the space of all files, and Changed that of the changed ones.
	Bytes, Changed int64
	// Files counts all files and folders, and ChangedFiles the changed ones.
	Files, ChangedFiles int64
	// Enough, if set, ends a walk early once it returns true.
	Enough func(*Usage) bool
	// seen has the inodes that can be met twice.
	seen map[uint64]bool
}

// AddTree adds a folder and all below it. It follows no symlink.
func (u *Usage) AddTree(ctx context.Context, path string) { u.addFolder(ctx, unix.AT_FDCWD, path, 0) }

func (u *Usage) addFolder(ctx context.Context, parent int, name string, depth int) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	dir := os.NewFile(uintptr(fd), name)
	defer func() { _ = dir.Close() }()
	for err == nil && ctx.Err() == nil && (u.Enough == nil || !u.Enough(u)) {
		var names []string
		names, err = dir.Readdirnames(1024)
		for _, name := range names {
			var stat unix.Stat_t
			if unix.Fstatat(fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
				continue
			}
			u.add(&stat)
			if stat.Mode&unix.S_IFMT == unix.S_IFDIR && depth < maxDepth {
				u.addFolder(ctx, fd, name, depth+1)
			}
		}
	}
}

// AddDeleted adds the files on path's filesystem that have no name, and that the processes keep open.
func (u *Usage) AddDeleted(path string, pids []int) {
	var place unix.Stat_t
	if unix.Stat(path, &place) != nil {
		return
	}
	for _, pid := range pids {
		folder := "/proc/" + strconv.Itoa(pid) + "/fd/"
		entries, _ := os.ReadDir(folder) // the process may have exited
		for _, entry := range entries {
			if target, _ := os.Readlink(folder + entry.Name()); !strings.HasSuffix(target, " (deleted)") {
				continue
			}
			var stat unix.Stat_t
			if unix.Stat(folder+entry.Name(), &stat) == nil && stat.Nlink == 0 && stat.Dev == place.Dev {
				u.add(&stat)
			}
		}
	}
}

func (u *Usage) add(stat *unix.Stat_t) {
	if stat.Nlink != 1 && stat.Mode&unix.S_IFMT == unix.S_IFREG {
		if u.seen[stat.Ino] {
			return
		}
		if u.seen == nil {
			u.seen = map[uint64]bool{}
		}
		u.seen[stat.Ino] = true
	}
	bytes := stat.Blocks * 512
	u.Bytes += bytes
	u.Files++
	if !time.Unix(stat.Ctim.Unix()).Before(u.Since) {
		u.Changed += bytes
		u.ChangedFiles++
	}
}
