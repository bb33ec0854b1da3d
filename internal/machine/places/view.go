package places

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"torpor/internal/core/config"
	"torpor/internal/machine/sandbox"
)

const (
	fixedRoot = "/run/torpor"
	// SocketName and BusyName are in the folder Run.
	SocketName, BusyName = "app.sock", "busy"
	// MaxSocketPath is the longest path that a socket can be bound to.
	MaxSocketPath = 107
	// nscd would answer for /etc/passwd, and knows nothing of the host's user.
	nscd = "/run/nscd"
)

// Paths are a host's folders and files as the app sees them.
type Paths struct{ Data, Build, Home, Tmp, Socket, Busy, Work string }

// RealPaths returns the paths of a host whose folders are not mounted elsewhere.
func (h Host) RealPaths() Paths {
	return Paths{Data: h.Dir.Data(), Build: h.Build, Home: h.Dir.Home(), Tmp: h.scratch(tmpDir), Work: h.Build}.runIn(h.Run())
}

func (p Paths) runIn(folder string) Paths {
	p.Socket, p.Busy = filepath.Join(folder, SocketName), filepath.Join(folder, BusyName)
	return p
}

// Node is what a view depends on besides its host.
type Node struct {
	// Dir is the node's folder, and Secrets the other files and folders that no host may read. None has a symlink in its path.
	Dir     string
	Secrets []string
	Private Private
	// Rootless is set if hosts have the daemon's user. They then see their folders at the real paths.
	Rootless     bool
	SharedMemory int64
}

// viewer makes a host's view.
type viewer struct {
	Host
	node  Node
	paths Paths
	view  sandbox.View
}

// View readies the further folders that a sandbox shows. Prepare must have run.
func (h Host) View(node Node) (sandbox.View, Paths, error) {
	v := &viewer{Host: h, node: node, view: sandbox.View{SharedMemory: node.SharedMemory, UID: h.Owner().UID, GID: h.Owner().GID}}
	v.paths = Paths{
		Data: fixedRoot + "/data", Build: fixedRoot + "/build", Home: fixedRoot + "/home", Tmp: fixedRoot + "/tmp", Work: fixedRoot + "/build",
	}.runIn(fixedRoot + "/run")
	var err error
	if h.Config.HasImage() {
		err = v.showImage()
	} else {
		err = v.showMachine()
	}
	if err != nil {
		return sandbox.View{}, Paths{}, err
	}
	err = v.showPlaces()
	v.hidePrivate()
	return v.view, v.paths, err
}

// root returns the machine's folder that has what the app sees as "/".
func (v *viewer) root() string {
	if v.Config.HasImage() {
		return v.Image
	}
	return "/"
}

// resolve follows the symlinks of a path as the app would, as far as they exist.
func (v *viewer) resolve(place string) (string, error) {
	onDisk, err := securejoin.SecureJoin(v.root(), place)
	return filepath.Join("/", strings.TrimPrefix(onDisk, v.root())), err
}

// show adds a mount, in place of any earlier one at its target.
func (v *viewer) show(m sandbox.Mount) {
	v.view.Mounts = slices.DeleteFunc(v.view.Mounts, func(other sandbox.Mount) bool { return other.Target == m.Target })
	v.view.Mounts = append(v.view.Mounts, m)
}

func (v *viewer) showResolved(m sandbox.Mount) (err error) {
	m.Target, err = v.resolve(m.Target)
	v.show(m)
	return err
}

// showOwnFolders mounts them at their paths, below top, which must be resolved.
func (v *viewer) showOwnFolders(top string) {
	at := func(path string) string {
		if rest, fixed := strings.CutPrefix(path, fixedRoot); fixed && !v.node.Rootless {
			return top + rest
		}
		return path
	}
	v.show(sandbox.Mount{Target: top})
	v.show(sandbox.Mount{Target: at(v.paths.Build), Source: v.Build})
	for target, source := range map[string]string{
		v.paths.Data: v.Dir.Data(), v.paths.Home: v.Dir.Home(), v.paths.Tmp: v.scratch(tmpDir), filepath.Dir(v.paths.Busy): v.Run(),
	} {
		v.show(sandbox.Mount{Target: at(target), Source: source, Writable: true})
	}
}

var temporary = map[string]string{"/tmp": slashTmp, "/var/tmp": varTmp}

func (v *viewer) showMachine() error {
	for target, name := range temporary {
		source := v.scratch(name)
		if err := errors.Join(v.ensureFolder(source), v.showResolved(sandbox.Mount{Target: target, Source: source, Writable: true})); err != nil {
			return err
		}
	}
	for _, secret := range append([]string{nscd}, v.node.Secrets...) {
		v.cover(secret)
	}
	if !v.node.Rootless {
		v.cover(v.node.Dir)
		v.showOwnFolders(fixedRoot)
		return v.showUser()
	}
	v.paths = v.RealPaths()
	if len(v.paths.Socket) > MaxSocketPath {
		v.paths = v.paths.runIn("/tmp/.torpor")
	}
	v.showOwnFolders(v.node.Dir)
	return v.showUser()
}

// cover hides a file or a folder, unless it is out of sight already.
func (v *viewer) cover(path string) {
	replaced := func(m sandbox.Mount) bool { return config.Within(path, m.Target) }
	info, err := os.Stat(path)
	switch {
	case err != nil, slices.ContainsFunc(v.view.Mounts, replaced), config.Within(path, "/dev/shm"):
	case path != v.node.Dir && config.Within(path, v.node.Dir):
	case v.Own != nil && info.Mode()&0o007 == 0:
		// Its mode keeps a host's own user out.
	case info.IsDir():
		v.show(sandbox.Mount{Target: path})
	default:
		v.show(sandbox.Mount{Target: path, Source: os.DevNull})
	}
}

// imageTemporary has the places that every image may write to, with the mode that each gets if the image lacks it.
var imageTemporary = []sandbox.Folder{
	{Path: "/tmp", Mode: 0o1777}, {Path: "/var/tmp", Mode: 0o1777}, {Path: "/run", Mode: 0o755}, {Path: "/var/cache", Mode: 0o755}, {Path: "/var/log", Mode: 0o755},
}

const maxHostname = 64

func (v *viewer) showImage() error {
	image := v.Config.Image
	v.view.Image = &sandbox.Image{Root: v.Image, Work: v.scratch(imageDir), Hostname: v.Name[:min(len(v.Name), maxHostname)]}
	top, err := v.resolve(fixedRoot)
	if err != nil {
		return err
	}
	v.showOwnFolders(top)
	v.paths.Tmp, v.paths.Work = "/tmp", filepath.Join("/", image.WorkDir)
	for _, folder := range imageTemporary {
		if err := v.leaveWritable(folder); err != nil {
			return err
		}
	}
	if _, err := v.addFolder(v.usersFolder(v.paths.Work)); err != nil {
		return err
	}
	return errors.Join(v.showUser(), v.showNames())
}

func (v *viewer) usersFolder(path string) sandbox.Folder {
	return sandbox.Folder{Path: path, Mode: 0o755, UID: v.Owner().UID, GID: v.Owner().GID}
}

func (v *viewer) addFolder(folder sandbox.Folder) (resolved string, err error) {
	folder.Path, err = v.resolve(folder.Path)
	v.view.Image.Folders = append(v.view.Image.Folders, folder)
	return folder.Path, err
}

// leaveWritable lets the app write over the image's content in a folder, until it stops.
func (v *viewer) leaveWritable(folder sandbox.Folder) error {
	target, err := v.addFolder(folder)
	if target == "/" {
		v.view.Image.Writable = true
	} else if config.CheckMountable(target) == nil {
		v.show(sandbox.Mount{Target: target, Content: true})
	}
	return err
}
