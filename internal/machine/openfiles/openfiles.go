// Package openfiles finds out, from /proc, how some processes have some files open.
package openfiles

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Use is how the processes can write to a file.
type Use struct {
	// Appends and Overwrites are set if a descriptor is open for writing, with O_APPEND and without.
	Appends, Overwrites bool
	// Mapped is set if a shared, writable mapping exists. Writes through one raise no event.
	Mapped bool
}

// Snapshot is what one scan found.
type Snapshot struct {
	// Partial is set if some process could not be read, so that any file may be in any use.
	Partial bool
	// Written has, by pid, the bytes that each process and the children it has
	// reaped have passed to write calls. It is nil if the kernel does not count them.
	Written map[int]uint64
	uses    map[uint64]Use
}

// Use returns the use of the file with an inode number that the scan was asked for.
func (s Snapshot) Use(inode uint64) Use {
	if s.Partial {
		return Use{Overwrites: true, Mapped: true}
	}
	return s.uses[inode]
}

// maxListings bounds a scan of processes that keep forking.
const maxListings = 10

// Scan looks for the regular files with the wanted inode numbers. Devices are not
// compared, since stat and /proc disagree about them on some filesystems.
// It lists the processes until no new one appears: a child may have inherited a file that its parent then closed.
func Scan(list func() ([]int, error), wanted map[uint64]bool) Snapshot {
	s := Snapshot{uses: map[uint64]Use{}, Written: map[int]uint64{}}
	seen := map[int]bool{}
	for range maxListings {
		pids, err := list()
		if err != nil {
			break
		}
		before := len(seen)
		for _, pid := range pids {
			if !seen[pid] {
				seen[pid] = true
				err := s.read(pid, wanted)
				s.Partial = s.Partial || err != nil && !gone(err)
			}
		}
		if len(seen) == before {
			return s
		}
	}
	s.Partial = true
	return s
}

func gone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) }

// read takes the descriptors before the mappings, since a file goes from the one to the other.
func (s *Snapshot) read(pid int, wanted map[uint64]bool) error {
	dir := "/proc/" + strconv.Itoa(pid)
	err := s.readDescriptors(dir, wanted)
	mappings, mapsErr := os.ReadFile(dir + "/maps")
	if mapsErr == nil && len(mappings) == 0 {
		// The main thread has ended. Any others still have the files, which only their own folders show.
		threads, err := os.ReadDir(dir + "/task")
		s.Partial = s.Partial || len(threads) > 1
		return err
	}
	if err != nil || mapsErr != nil {
		return preferGone(mapsErr, err)
	}
	for line := range bytes.Lines(mappings) {
		if inode, shared := sharedWritable(line); shared && wanted[inode] {
			use := s.uses[inode]
			use.Mapped = true
			s.uses[inode] = use
		}
	}
	counts, err := os.ReadFile(dir + "/io")
	if written, ok := number(counts, "wchar:", 10); err == nil && ok && s.Written != nil {
		s.Written[pid] = written
	} else {
		s.Written = nil
	}
	return nil
}

// preferGone prefers the error that says that the process has ended, which explains any other.
func preferGone(a, b error) error {
	if gone(a) || b == nil {
		return a
	}
	return b
}

func (s *Snapshot) readDescriptors(dir string, wanted map[uint64]bool) error {
	folder, err := os.Open(dir + "/fd")
	if err != nil {
		return err
	}
	defer func() { _ = folder.Close() }()
	names, err := folder.Readdirnames(-1)
	if err != nil {
		return err
	}
	for _, name := range names {
		var stat unix.Stat_t
		if unix.Fstatat(int(folder.Fd()), name, &stat, 0) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || !wanted[stat.Ino] {
			continue
		}
		info, err := os.ReadFile(dir + "/fdinfo/" + name)
		if gone(err) {
			continue
		}
		flags, ok := number(info, "flags:", 8)
		if !ok {
			return errors.Join(errors.New("a descriptor has no flags"), err)
		}
		if flags&unix.O_ACCMODE != unix.O_RDONLY {
			use := s.uses[stat.Ino]
			use.Appends = use.Appends || flags&unix.O_APPEND != 0
			use.Overwrites = use.Overwrites || flags&unix.O_APPEND == 0
			s.uses[stat.Ino] = use
		}
	}
	return nil
}

// sharedWritable reads a line of the form "range permissions offset device inode path".
func sharedWritable(line []byte) (inode uint64, ok bool) {
	_, rest, _ := bytes.Cut(line, []byte(" "))
	if len(rest) < 4 || rest[1] != 'w' || rest[3] != 's' {
		return 0, false
	}
	fields := bytes.Fields(rest)
	if len(fields) < 4 {
		return 0, false
	}
	inode, err := strconv.ParseUint(string(fields[3]), 10, 64)
	return inode, err == nil
}

// number returns the value on the line that starts with label.
func number(text []byte, label string, base int) (uint64, bool) {
	for line := range bytes.Lines(text) {
		if rest, found := bytes.CutPrefix(line, []byte(label)); found {
			value, err := strconv.ParseUint(string(bytes.TrimSpace(rest)), base, 64)
			return value, err == nil
		}
	}
	return 0, false
}
