package places

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/machine/disk"
	"torpor/internal/machine/hostdir"
	"torpor/internal/machine/sandbox"
)

// seededDir has a marker for each saved folder that has been given its first content.
const seededDir = hostdir.PathsFolder + "/seeded"

// place is a folder that [data] or an image's volume names.
type place struct {
	// name is as it was declared.
	name string
	// target is where the app sees it, and content the machine's folder with what it starts from, which may not exist.
	target, content string
	// ofMachine is set if that content is no part of the build.
	ofMachine bool
}

// SavedPlaces returns the folders that are saved besides DATA_DIR and HOME.
func SavedPlaces(c config.Config) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.Data.Paths, c.Image.Volumes))))
}

func (v *viewer) showPlaces() error {
	var saved []place
	for _, name := range SavedPlaces(v.Config) {
		if slices.Contains(v.Config.Data.Scratch, name) {
			continue // the app's own file overrides its image's volume
		}
		if slices.ContainsFunc(saved, func(outer place) bool { return v.liesIn(name, outer) }) {
			continue
		}
		p, err := v.locate(name)
		if err == nil {
			err = v.showSaved(p)
		}
		if err != nil {
			return fmt.Errorf("the saved folder %q: %w", name, err)
		}
		saved = append(saved, p)
	}
	for i, name := range v.Config.Data.Scratch {
		p, err := v.locate(name)
		if err == nil {
			err = v.showScratch(p, saved, v.scratch(placesDir, strconv.Itoa(i)))
		}
		if err != nil {
			return fmt.Errorf("the scratch folder %q: %w", name, err)
		}
	}
	return nil
}

// liesIn reports whether a saved folder is part of another. One that a symlink leads there stays apart if it has data of its own.
func (v *viewer) liesIn(name string, outer place) bool {
	p, err := v.locate(name)
	return err == nil && config.Within(p.target, outer.target) && (config.Within(name, outer.name) || !v.seeded(name))
}

func (v *viewer) locate(name string) (place, error) {
	p, err := v.follow(name)
	if err != nil {
		return p, err
	}
	if info, err := os.Stat(p.content); err == nil && !info.IsDir() {
		return p, fault.New(fault.InvalidConfig, "it is a file; name the folder that contains it, or have the app keep it in ${DATA_DIR}")
	}
	if !p.ofMachine {
		return p, nil
	}
	for _, secret := range append([]string{v.node.Dir, fixedRoot}, v.node.Secrets...) {
		if config.Within(secret, p.target) && !v.isTemporary(p.target) || config.Within(p.target, secret) {
			return p, fault.New(fault.InvalidConfig, "it overlaps %s, which is the node's own; name a smaller folder, or another", secret)
		}
	}
	if v.isTemporary(p.target) {
		p.content = "" // the machine's temporary files are no content of the host's
	}
	return p, nil
}

func (v *viewer) isTemporary(path string) bool {
	return config.Within(path, "/tmp") || config.Within(path, "/var/tmp")
}

// follow resolves a declared name's symlinks.
func (v *viewer) follow(name string) (p place, err error) {
	p.name = name
	if path.IsAbs(name) {
		p.target, err = v.resolve(name)
		p.content, p.ofMachine = filepath.Join(v.root(), p.target), !v.Config.HasImage()
	} else {
		p.content, err = securejoin.SecureJoin("/", filepath.Join(v.Build, name))
		if rest, inBuild := strings.CutPrefix(p.content+"/", v.Build+"/"); inBuild || err != nil {
			p.target = filepath.Join(v.paths.Build, rest)
			return p, err
		}
		// A symlink leads out of the build.
		p, err = v.follow(p.content)
		p.name = name
	}
	if reserved := config.CheckMountable(p.target); reserved != nil {
		return p, fault.New(fault.InvalidConfig, "%w", reserved)
	}
	return p, err
}

func (v *viewer) showSaved(p place) error {
	if p.target == "/" || p.target == "/run" || p.target == v.paths.Build {
		return fault.New(fault.InvalidConfig, "it leads to %s, which cannot be saved as a whole", p.target)
	}
	below := path.Join(hostdir.PathsRoot, p.name)
	if !path.IsAbs(p.name) {
		below = path.Join(hostdir.PathsBuild, p.name)
	}
	// The folders above a saved one are no part of an image, so they get the owner that is not saved.
	own := v.Owner()
	if v.Own != nil {
		own = *v.Own
	}
	for _, parent := range []string{path.Dir(below), seededDir} {
		if err := sandbox.MakeFolders(string(v.Dir), parent, own.UID, own.GID); err != nil {
			return err
		}
	}
	source := v.Dir.Saved(below)
	if err := v.seedOnce(p, source); err != nil {
		return err
	}
	v.view.Mounts = slices.DeleteFunc(v.view.Mounts, func(m sandbox.Mount) bool { return m.Content && config.Within(m.Target, p.target) })
	v.show(sandbox.Mount{Target: p.target, Source: source, Writable: true})
	return v.adoptSaved(source)
}

// seedMarker returns the file that says that a saved folder has been given its first content. That the folder
// exists says less: it may be there only because an earlier build saved a folder within it.
func (v *viewer) seedMarker(name string) string {
	return v.Dir.Saved(fmt.Sprintf("%s/%.16x", seededDir, sha256.Sum256([]byte(name))))
}

func (v *viewer) seeded(name string) bool {
	_, err := os.Lstat(v.seedMarker(name))
	return err == nil || name != path.Dir(name) && v.seeded(path.Dir(name))
}

func (v *viewer) seedOnce(p place, source string) error {
	info, err := os.Lstat(source)
	switch {
	case err == nil && !info.IsDir():
		return fault.New(fault.InvalidConfig, "the host has something other than a folder there; name the folder that contains it")
	case err == nil && v.seeded(p.name):
		return nil
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	// The copy is made aside, so that no round saves part of a file.
	fresh := v.scratch(placesDir, "seed")
	if err := v.copyContent(p, fresh, true); err != nil {
		return err
	}
	if err := v.merge(p.name, fresh, source); err != nil {
		return err
	}
	// What was saved within the folder before may be from another kind of build.
	if err := v.adoptAll(source, v.isForeign); err != nil {
		return err
	}
	marker := v.seedMarker(p.name)
	err = errors.Join(disk.RemoveAll(fresh), os.WriteFile(marker, []byte(p.name+"\n"), 0o600))
	if v.Own != nil {
		err = errors.Join(err, v.give(marker, *v.Own))
	}
	return err
}

// merge moves to a saved folder what that lacks. A folder within it that was saved before stays as the app left it.
func (v *viewer) merge(name, from, to string) error {
	existing, err := os.Lstat(to)
	if errors.Is(err, fs.ErrNotExist) {
		return os.Rename(from, to)
	}
	if err != nil || !existing.IsDir() || v.seeded(name) {
		return err
	}
	fresh, err := os.Lstat(from)
	if err != nil || !fresh.IsDir() {
		return err
	}
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		err = errors.Join(err, v.merge(path.Join(name, entry.Name()), filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())))
	}
	return errors.Join(err, v.give(to, ownerOf(fresh)), os.Chmod(to, fresh.Mode()))
}

func (v *viewer) showScratch(p place, saved []place, source string) error {
	inSaved := slices.ContainsFunc(saved, func(outer place) bool { return config.Within(p.target, outer.target) })
	if v.Config.HasImage() && !inSaved && !config.Within(p.target, v.paths.Build) {
		return v.leaveWritable(v.usersFolder(p.target))
	}
	if p.target == "/" || p.target == "/run" {
		return fault.New(fault.InvalidConfig, "it leads to %s, which cannot be replaced as a whole", p.target)
	}
	v.show(sandbox.Mount{Target: p.target, Source: source, Writable: true})
	// Files in a temporary folder of the machine are some other program's.
	return v.copyContent(p, source, !p.ofMachine)
}
