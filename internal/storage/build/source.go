package build

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
)

// Source is a build on the machine that deploys it, checked and hashed.
// If its Config names an image, it is complete only after AddImage.
type Source struct {
	ID     string
	Config config.Config
	Files  int // files and links
	Bytes  int64
	// LeftOut is what the folder has and the build lacks, in the order of the paths.
	LeftOut []LeftOut

	dir      string
	manifest Manifest
	// generated is the torpor.toml of a build whose folder has none.
	generated []byte
	image     ImageContents
}

// ImageContents gives the bytes of an image's files.
type ImageContents interface {
	Open(Content) io.Reader
	Close() error
}

// Scan calls ScanWith with no overrides.
func Scan(dir string) (*Source, error) { return ScanWith(dir, config.Overrides{}) }

// ScanWith checks the folder dir and works out its ID. The ID depends on paths, contents, symlink targets
// and execute bits, on no owner, and on only the times that compiled Python needs. With an image among
// the overrides the folder needs no torpor.toml, and an empty dir stands for no folder.
func ScanWith(dir string, overrides config.Overrides) (*Source, error) {
	s := &Source{manifest: Manifest{Overrides: overrides, Files: Listing{}}}
	err := s.scan(dir)
	if fault.CodeOf(err) == fault.Internal {
		return nil, fault.New(fault.InvalidBuild, "read the build in %s: %w", dir, err)
	} else if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Source) scan(dir string) (err error) {
	files := s.manifest.Files
	if dir != "" {
		if err := s.list(dir); err != nil {
			return err
		}
	}
	if _, found := files[config.FileName]; !found {
		if err := s.generateConfig(); err != nil {
			return err
		}
	}
	s.Config, err = s.manifest.readConfig(s.open)
	if err != nil {
		return err
	}
	s.leaveOutImage()
	slices.SortFunc(s.LeftOut, func(a, b LeftOut) int { return strings.Compare(a.Path, b.Path) })
	if s.generated != nil {
		delete(files, config.FileName)
	}
	if err := errors.Join(files.hashFiles(s.dir), files.keepSourceTimes(s.dir)); err != nil {
		return err
	}
	if s.generated != nil {
		files[config.FileName] = Entry{Kind: Plain, Content: contentOf(s.generated)}
	}
	s.describe()
	_, err = s.manifest.checkFolder(s.open, s.LeftOut)
	return err
}

func (s *Source) list(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fault.New(fault.InvalidBuild, "%s does not exist; give the folder that contains %s", dir, config.FileName)
	case err != nil:
		return err
	case !info.IsDir():
		return fault.New(fault.InvalidBuild, "%s is not a folder; give the folder that contains %s", dir, config.FileName)
	}
	// The wrong folder may be huge, so this comes before the walk.
	if _, err := os.Lstat(filepath.Join(dir, config.FileName)); errors.Is(err, fs.ErrNotExist) && s.manifest.Overrides.Image == "" {
		return fault.New(fault.InvalidBuild, `%s has no %s; add one with at least name = "notes" and run = ["./server"]`, dir, config.FileName)
	}
	// Paths are joined as text from here on, which is right only without symlinks.
	s.dir, err = filepath.EvalSymlinks(dir)
	if err == nil {
		s.dir, err = filepath.Abs(s.dir)
	}
	if err != nil {
		return err
	}
	filter, err := readFilter(s.dir)
	if err != nil {
		return err
	}
	err = s.manifest.Files.list(s.dir, ".", filter)
	s.LeftOut = filter.leftOut
	return err
}

func (s *Source) generateConfig() (err error) {
	overrides := s.manifest.Overrides
	if overrides.Name == "" {
		return fault.New(fault.Invalid, "there is no %s to name the app; name it with --app", config.FileName)
	}
	s.generated, err = toml.Marshal(struct {
		Name  string `toml:"name"`
		Image string `toml:"image"`
		Port  int    `toml:"port,omitempty"`
	}{overrides.Name, overrides.Image, overrides.Port})
	s.manifest.Files[config.FileName] = Entry{Kind: Plain}
	return err
}

func contentOf(data []byte) Content {
	content, _ := CopyHashed(io.Discard, bytes.NewReader(data), nil) // neither end fails
	return content
}

// ImageRef returns the image that the configuration names. A path in torpor.toml counts from its folder.
func (s *Source) ImageRef() ImageRef {
	if s.manifest.Overrides.Image != "" {
		return ParseImageRef(s.Config.Image.Ref, ".")
	}
	return ParseImageRef(s.Config.Image.Ref, s.dir)
}

func (s *Source) leaveOutImage() {
	stored := s.ImageRef().Path
	if stored == "" {
		return
	}
	name, err := filepath.Rel(s.dir, stored)
	if _, listed := s.manifest.Files[name]; err != nil || !listed {
		return
	}
	maps.DeleteFunc(s.manifest.Files, func(path string, _ Entry) bool { return config.Within(path, name) })
	s.LeftOut = append(s.LeftOut, LeftOut{Path: name, Rule: AsImage})
}

func (s *Source) describe() {
	s.manifest.App = s.Config.Name
	s.manifest.sorted = [2][]string{s.manifest.Files.paths(), s.manifest.imageFiles().paths()}
	s.ID = s.manifest.ID()
	s.Files, s.Bytes = s.manifest.Totals()
}

// AddImage completes the build with its image. Close then closes contents, also after an error.
func (s *Source) AddImage(image *Image, contents ImageContents) error {
	s.manifest.Image, s.image = image, contents
	if err := image.configure(&s.Config, s.open); err != nil {
		return err
	}
	s.describe()
	return nil
}

// Close frees the temporary copy of the image, if there is one.
func (s *Source) Close() error {
	if s.image == nil {
		return nil
	}
	return s.image.Close()
}

// Manifest returns the build's manifest, which must not be changed.
func (s *Source) Manifest() *Manifest { return &s.manifest }

// FitArchive drops the times that the build keeps, for a cluster that takes only archives. It fails if the build has more than that.
func (s *Source) FitArchive() error {
	for name, e := range s.manifest.Files {
		e.Modified = time.Time{}
		s.manifest.Files[name] = e
	}
	if !s.manifest.FitsArchive() || s.Config.HasImage() {
		return ErrNeedsUpgrade
	}
	s.describe()
	return nil
}

// ErrNeedsUpgrade refuses a build that a node of the first release could not fetch.
var ErrNeedsUpgrade = fault.New(fault.Conflict, "a node of the cluster is too old for an image, --app or --port; upgrade or remove it first, see: torpor node list")

func (s *Source) open(at location) (io.ReadCloser, error) {
	switch {
	case at.inImage:
		return io.NopCloser(s.image.Open(s.manifest.entry(at).Content)), nil
	case at.name == config.FileName && s.generated != nil:
		return io.NopCloser(bytes.NewReader(s.generated)), nil
	}
	return tree{folder: s.dir}.open(at)
}
