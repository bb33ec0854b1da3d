package build

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/machine/disk"
)

// Info describes a build in a Cache.
type Info struct {
	ID     string
	Config config.Config
	Files  int
	Bytes  int64
}

// Cache keeps a node's builds. Each is a folder named by its ID, beside its label, its
// manifest and its image, which are put in place before it and removed after it.
type Cache struct {
	dir    string
	limits Limits
	// keepsOwners says that images' files get their own owners and modes, which takes root.
	keepsOwners bool
	// mu keeps a sweep from removing a build that Put or Get is reporting present.
	mu sync.Mutex
}

const (
	labelSuffix    = ".label"
	manifestSuffix = ".manifest"
	imageSuffix    = ".image"
	scratchPrefix  = ".tmp-"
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
	c := &Cache{dir: dir, limits: limits, keepsOwners: os.Geteuid() == 0}
	for _, item := range entries {
		id, _, _ := strings.Cut(item.Name(), ".")
		if item.Name() == id && c.hasForeignImage(id) {
			if _, err := c.remove(id, func(time.Time) bool { return true }); err != nil {
				return nil, err
			}
		}
		if strings.HasPrefix(item.Name(), scratchPrefix) || validID(id) && c.lacks(id) {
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

// ImageRoot returns the root folder of a build's image. Only the daemon's user can reach it. If that is
// root, the files have the owners and modes that the image gives them.
func (c *Cache) ImageRoot(id string) string { return treeAt(c.Path(id)).image }

func treeAt(folder string) tree {
	return tree{folder: folder, image: filepath.Join(folder+imageSuffix, "root")}
}

// hasForeignImage reports whether another user unpacked a build's image, whose owners are then wrong.
func (c *Cache) hasForeignImage(id string) bool {
	var stat unix.Stat_t
	return c.keepsOwners && unix.Lstat(c.Path(id)+imageSuffix, &stat) == nil && stat.Uid != 0
}

// Limits returns what one build may have.
func (c *Cache) Limits() Limits { return c.limits }

func (c *Cache) labelPath(id string) string { return c.Path(id) + labelSuffix }

func (c *Cache) lacks(id string) bool {
	_, err := os.Lstat(c.Path(id))
	return errors.Is(err, fs.ErrNotExist)
}

// touch records a use. Its error is ignored, because a disk that refuses writes must not fail a wake.
func (c *Cache) touch(id string) { _ = os.Chtimes(c.labelPath(id), time.Time{}, time.Now()) }

// Put checks that archive is the build id, and stores it durably. It may be
// repeated, and run beside other calls. A build whose app admit refuses is not stored.
func (c *Cache) Put(id string, archive io.Reader, admit func(app string) error) (Info, error) {
	d, err := c.newDraft(id, &Manifest{Files: Listing{}})
	if err != nil {
		return Info{}, err
	}
	defer d.Discard()
	err = d.unpack(archive)
	if fault.CodeOf(err) == fault.Internal {
		return Info{}, fmt.Errorf("store build %s: %w", id, err)
	} else if err != nil {
		return Info{}, err
	}
	if err := admit(d.manifest.App); err != nil {
		return Info{}, err
	}
	return d.Install()
}

// AnyApp admits every build.
func AnyApp(string) error { return nil }

// install renames a draft's folder, and what is beside it, into place.
func (c *Cache) install(id, folder string, m *Manifest) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Has(id) {
		if _, _, err := readTotals(c.labelPath(id)); err == nil {
			c.touch(id)
			return disk.SyncDir(c.dir)
		}
	}
	suffixes := []string{manifestSuffix}
	if m.Image != nil && c.lacks(id) {
		suffixes = append(suffixes, imageSuffix)
	}
	for _, suffix := range suffixes {
		if err := errors.Join(disk.RemoveAll(c.Path(id)+suffix), os.Rename(folder+suffix, c.Path(id)+suffix)); err != nil {
			return err
		}
	}
	// This syncs the cache's folder, and so the renames before it.
	if err := disk.WriteFile(c.labelPath(id), m.label(), 0o600); err != nil {
		return err
	}
	c.touch(id)
	if c.lacks(id) {
		if err := os.Rename(folder, c.Path(id)); err != nil {
			return err
		}
	}
	return disk.SyncDir(c.dir)
}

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
	cfg, err := c.readConfig(id)
	if err != nil {
		return Info{}, fmt.Errorf("build %s: %w", id, err)
	}
	c.touch(id)
	return Info{ID: id, Config: cfg, Files: files, Bytes: bytes}, nil
}

func (c *Cache) readConfig(id string) (config.Config, error) {
	m, err := c.readManifest(id)
	if errors.Is(err, fs.ErrNotExist) {
		m, err = c.listUnhashed(id)
	}
	if err != nil {
		return config.Config{}, err
	}
	open := treeAt(c.Path(id)).open
	cfg, err := m.readConfig(open)
	if err == nil && m.Image != nil {
		err = m.Image.configure(&cfg, open)
	}
	if err == nil {
		err = m.configureEdge(&cfg, open)
	}
	return cfg, err
}

func (c *Cache) readManifest(id string) (*Manifest, error) {
	f, err := os.Open(c.Path(id) + manifestSuffix)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return DecodeManifest(bufio.NewReaderSize(f, copyBuffer), NoLimits)
}

// Manifest returns a build's manifest. For a build that the first release unpacked, that takes a read of every file.
func (c *Cache) Manifest(id string) (*Manifest, error) {
	m, err := c.readManifest(id)
	if !errors.Is(err, fs.ErrNotExist) {
		return m, err
	}
	info, err := c.Get(id)
	if err != nil {
		return nil, err
	}
	m, err = c.listUnhashed(id)
	if err != nil {
		return nil, err
	}
	m.App = info.Config.Name
	if err := m.Files.hashFiles(c.Path(id)); err != nil {
		return nil, err
	}
	if m.ID() != id {
		return nil, changedOnDisk(id, errChanged)
	}
	return m, nil
}

// changedOnDisk gives errChanged the words that fit a build in the cache.
func changedOnDisk(id string, err error) error {
	if errors.Is(err, errChanged) {
		return fault.New(fault.InvalidBuild, "build %s has changed on this node's disk; apps must write to ${DATA_DIR}, not to their build", id)
	}
	return err
}

// Archive writes a build as WriteArchive did. It fails if the build's own files no longer match its ID.
func (c *Cache) Archive(id string, w io.Writer) error {
	m, err := c.Manifest(id)
	if err != nil {
		return err
	}
	return changedOnDisk(id, m.writeArchive(w, treeAt(c.Path(id)).open, nil))
}
