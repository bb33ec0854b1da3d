package build

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/machine/disk"
)

// Limits bounds one build. A zero field takes its default.
type Limits struct {
	Bytes int64
	Files int // folders count too
	// Config is the size of torpor.toml, up to config.MaxSize.
	Config int64
}

// DefaultLimits is well above real use.
var DefaultLimits = Limits{Bytes: 4 << 30, Files: 200_000, Config: 256 << 10}

// Info describes a build in a Cache.
type Info struct {
	ID     string
	Config config.Config
	Files  int
	Bytes  int64
}

// Cache keeps a node's builds. Each is a folder named by its ID, beside a label
// file that is written before it and removed after it.
type Cache struct {
	dir    string
	limits Limits
	// mu keeps a sweep from removing a build that Put or Get is reporting present.
	mu sync.Mutex
}

const (
	labelSuffix   = ".label"
	scratchPrefix = ".tmp-"
)

// Open opens the cache in dir, making it if need be, and clears what a crash left.
func Open(dir string, limits Limits) (*Cache, error) {
	limits = Limits{cmp.Or(limits.Bytes, DefaultLimits.Bytes), cmp.Or(limits.Files, DefaultLimits.Files), cmp.Or(limits.Config, DefaultLimits.Config)}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := disk.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	c := &Cache{dir: dir, limits: limits}
	for _, item := range entries {
		id, isLabel := strings.CutSuffix(item.Name(), labelSuffix)
		if strings.HasPrefix(item.Name(), scratchPrefix) || isLabel && validID(id) && c.lacks(id) {
			if err := disk.RemoveAll(filepath.Join(dir, item.Name())); err != nil {
				return nil, fmt.Errorf("clear an unfinished upload: %w", err)
			}
		}
	}
	// A killed daemon may have renamed a build into place and not synced it.
	return c, disk.SyncDir(dir)
}

func validID(id string) bool {
	return len(id) == idLength && strings.Trim(id, "0123456789abcdef") == ""
}

// CheckID refuses what is not a build's ID.
func CheckID(id string) error {
	if !validID(id) {
		return fault.New(fault.Invalid, "%.80q is not a build ID, which is %d lower-case hex digits", id, idLength)
	}
	return nil
}

// Has reports whether a build is in the cache.
func (c *Cache) Has(id string) bool { return !c.lacks(id) }

// Path returns a build's folder. For a malformed ID it returns a path that never exists.
func (c *Cache) Path(id string) string {
	if !validID(id) {
		id = "invalid"
	}
	return filepath.Join(c.dir, id)
}

func (c *Cache) labelPath(id string) string { return c.Path(id) + labelSuffix }

func (c *Cache) lacks(id string) bool {
	_, err := os.Lstat(c.Path(id))
	return errors.Is(err, fs.ErrNotExist)
}

// Put checks that archive is the build id, and stores it durably. It may be
// repeated, and run beside other calls.
func (c *Cache) Put(id string, archive io.Reader) (Info, error) {
	if err := CheckID(id); err != nil {
		return Info{}, err
	}
	scratch, err := os.MkdirTemp(c.dir, scratchPrefix)
	if err != nil {
		return Info{}, fmt.Errorf("store build %s: %w", id, err)
	}
	// The next Open removes whatever is left here.
	defer func() { _ = disk.RemoveAll(scratch) }()
	tree := filepath.Join(scratch, "build")
	content := listing{}
	info, err := c.receive(id, tree, archive, content)
	if err == nil {
		err = c.install(id, tree, content.label())
	}
	if fault.CodeOf(err) == fault.Internal {
		return Info{}, fmt.Errorf("store build %s: %w", id, err)
	}
	return info, err
}

func (c *Cache) receive(id, tree string, archive io.Reader, content listing) (Info, error) {
	if err := disk.MkdirAll(tree, 0o755); err != nil {
		return Info{}, err
	}
	root, err := os.OpenRoot(tree)
	if err != nil {
		return Info{}, err
	}
	defer func() { _ = root.Close() }()
	if err := content.unpack(root, archive, c.limits); err != nil {
		return Info{}, err
	}
	if got := content.id(); got != id {
		return Info{}, fault.New(fault.InvalidBuild, "the archive contains build %s, not %s; deploy again", got, id)
	}
	info := Info{ID: id}
	info.Config, err = content.check(root)
	if err != nil {
		return Info{}, err
	}
	info.Files, info.Bytes = content.totals()
	// A sync of the whole filesystem also waits for every app's writes, which
	// pays only when there are many files.
	if len(content) <= 64 {
		return info, disk.SyncTree(tree)
	}
	return info, disk.SyncFilesystem(tree)
}

func (c *Cache) install(id, tree string, label []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := disk.WriteFile(c.labelPath(id), label, 0o600); err != nil {
		return err
	}
	c.touch(id)
	if c.lacks(id) {
		if err := os.Rename(tree, c.Path(id)); err != nil {
			return err
		}
	}
	return disk.SyncDir(c.dir)
}

// touch records a use. Its error is ignored, because a disk that refuses writes must not fail a wake.
func (c *Cache) touch(id string) { _ = os.Chtimes(c.labelPath(id), time.Time{}, time.Now()) }

// Get describes a build, and counts as a use of it. An ID that is absent or
// malformed is fault.NotFound.
func (c *Cache) Get(id string) (Info, error) {
	if !validID(id) {
		return Info{}, fault.New(fault.NotFound, "no build %.80q: an ID is %d lower-case hex digits", id, idLength)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	files, bytes, err := readTotals(c.labelPath(id))
	if errors.Is(err, fs.ErrNotExist) || c.lacks(id) {
		return Info{}, fault.New(fault.NotFound, "build %s is not on this node; deploy it again", id)
	} else if err != nil {
		return Info{}, err
	}
	root, err := os.OpenRoot(c.Path(id))
	if err != nil {
		return Info{}, err
	}
	defer func() { _ = root.Close() }()
	cfg, err := readConfig(root)
	if err != nil {
		return Info{}, fmt.Errorf("build %s: %w", id, err)
	}
	c.touch(id)
	return Info{ID: id, Config: cfg, Files: files, Bytes: bytes}, nil
}

// Archive writes a build as WriteArchive did. It writes nothing if the build's
// own files no longer match its ID.
func (c *Cache) Archive(id string, w io.Writer) error {
	if _, err := c.Get(id); err != nil {
		return err
	}
	root, err := os.OpenRoot(c.Path(id))
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	content := listing{}
	if err := content.list(root, "."); err != nil {
		return err
	}
	original, err := readPaths(c.labelPath(id))
	if err != nil {
		return err
	}
	// An app that shares the daemon's user can add files, as Python does with its caches.
	maps.DeleteFunc(content, func(name string, _ entry) bool { return !original[name] })
	if err := content.hashFiles(root); err != nil {
		return err
	}
	if content.id() != id {
		return fault.New(fault.InvalidBuild, "build %s has changed on this node's disk; apps must write to ${DATA_DIR}, not to their build", id)
	}
	return content.writeArchive(root, w, nil)
}
