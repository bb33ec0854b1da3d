package places

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"torpor/internal/core/config"
	"torpor/internal/machine/disk"
)

// maxLinks is the kernel's own limit on the symlinks in one path.
const maxLinks = 40

// Programs is what hosts need of the private folders to run the programs on the daemon's PATH.
type Programs struct {
	// Paths are files and folders, with no symlink in their paths.
	Paths []string
	// Links maps each symlink on the way there to its content.
	Links map[string]string
}

// ProgramFinder keeps its last result, since a search reads every folder on PATH.
type ProgramFinder struct {
	mu   sync.Mutex
	last *programSearch
}

// Find searches again if one of the folders that it read has changed. path is a list like PATH, and the same in each call.
func (f *ProgramFinder) Find(path string, private []string) Programs {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.last != nil && f.last.isCurrent(private) {
		return f.last.Programs
	}
	s := &programSearch{private: private, read: map[string]disk.Stamp{}, Programs: Programs{Links: map[string]string{}}}
	for _, folder := range filepath.SplitList(path) {
		if filepath.IsAbs(folder) {
			s.addFolder(folder)
		}
	}
	f.last = s
	return s.Programs
}

type programSearch struct {
	Programs
	private []string
	read    map[string]disk.Stamp
}

func (s *programSearch) isCurrent(private []string) bool {
	return slices.Equal(s.private, private) && maps.Equal(s.read, s.stampsNow())
}

func (s *programSearch) stampsNow() map[string]disk.Stamp {
	now := make(map[string]disk.Stamp, len(s.read))
	for folder := range s.read {
		now[folder] = stampOf(folder)
	}
	return now
}

func stampOf(path string) disk.Stamp {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat) // what is missing has the empty stamp
	return disk.StampOf(&stat)
}

func (s *programSearch) isPrivate(path string) bool {
	return slices.ContainsFunc(s.private, func(folder string) bool { return config.Within(path, folder) })
}

// addFolder adds a folder of programs, and what the symlinks in it lead to.
func (s *programSearch) addFolder(folder string) {
	if _, done := s.read[folder]; done {
		return
	}
	s.read[folder] = stampOf(folder)
	folder, found := s.follow(folder)
	if !found {
		return
	}
	s.add(folder)
	for _, part := range s.installation(folder) {
		s.add(part)
	}
	entries, _ := os.ReadDir(folder) // hosts could not list it either
	for _, entry := range entries {
		// A private folder that is itself on PATH shows nothing but its programs.
		if entry.Type() == fs.ModeSymlink || slices.Contains(s.private, folder) {
			s.addProgram(filepath.Join(folder, entry.Name()))
		}
	}
}

func (s *programSearch) addProgram(path string) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return
	}
	path, found := s.follow(path)
	if !found || !s.isPrivate(path) {
		return
	}
	if folder := filepath.Dir(path); len(s.installation(folder)) > 0 {
		s.addFolder(folder)
	}
	s.add(path)
}

// installation returns what belongs to a folder of programs: an interpreter finds its libraries beside its own folder.
func (s *programSearch) installation(folder string) []string {
	if !slices.Contains([]string{"bin", "sbin", "shims"}, filepath.Base(folder)) {
		return nil
	}
	prefix := filepath.Dir(folder)
	var libraries []string
	for _, name := range []string{"lib", "lib64", "libexec", "versions"} {
		if info, err := os.Lstat(filepath.Join(prefix, name)); err == nil && info.IsDir() {
			libraries = append(libraries, filepath.Join(prefix, name))
		}
	}
	// These two prefixes also have the user's own data.
	if len(libraries) == 0 || slices.Contains(s.private, prefix) || filepath.Base(prefix) == ".local" {
		return libraries
	}
	return []string{prefix}
}

func (s *programSearch) add(path string) {
	if s.isPrivate(path) && !slices.Contains(s.private, path) && !slices.Contains(s.Paths, path) {
		s.Paths = append(s.Paths, path)
	}
}

// follow resolves a path, and notes the private symlinks on the way.
func (s *programSearch) follow(path string) (resolved string, found bool) {
	resolved = "/"
	names := strings.Split(path, "/")
	for links := 0; len(names) > 0; {
		next := filepath.Join(resolved, names[0])
		names = names[1:]
		info, err := os.Lstat(next)
		if err != nil || links > maxLinks {
			return "", false
		}
		if info.Mode().Type() != fs.ModeSymlink {
			resolved = next
			continue
		}
		content, err := os.Readlink(next)
		if err != nil {
			return "", false
		}
		if s.isPrivate(next) {
			s.Links[next] = content
		}
		if filepath.IsAbs(content) {
			resolved = "/"
		}
		names = append(strings.Split(content, "/"), names...)
		links++
	}
	return resolved, true
}
