package process

import (
	"bytes"
	"debug/elf"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"torpor/internal/core/fault"
)

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

const howToShow = "add it to the build, install it in /opt or /usr/local, or, if it is in the home of the node's user, put its folder on the node's PATH"

var machines = map[string]elf.Machine{
	"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64, "riscv64": elf.EM_RISCV,
	"ppc64le": elf.EM_PPC64, "s390x": elf.EM_S390,
}

// program finds a command's executable, and says why it cannot run.
type program struct {
	// dir and path are as the app sees them, and root is where the daemon finds what the app sees as "/".
	name, dir, path, root string
	inImage               bool
}

// onDisk returns the daemon's path for one of the app's.
func (p *program) onDisk(path string) string {
	joined, err := securejoin.SecureJoin(p.root, path)
	if err != nil {
		// Whatever uses the path meets the same error.
		return filepath.Join(p.root, path)
	}
	return joined
}

func (p *program) refuse(format string, args ...any) error {
	return fault.New(fault.InvalidBuild, "cannot run %q: "+format, append([]any{p.name}, args...)...)
}

func (p *program) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(p.dir, path)
}

func (p *program) find(env []string) error {
	if strings.Contains(p.name, "/") {
		p.path = p.resolve(p.name)
		if why := p.whyNotExecutable(p.path); why != "" {
			return p.refuse("it %s", why)
		}
		return nil
	}
	search := defaultPath
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			search = value
		}
	}
	for _, dir := range filepath.SplitList(search) {
		p.path = p.resolve(filepath.Join(dir, p.name))
		if p.whyNotExecutable(p.path) == "" {
			return nil
		}
	}
	if _, err := os.Stat(p.onDisk(p.resolve(p.name))); err == nil {
		return p.refuse("it is not in PATH; write %q to run the file in the build", "./"+p.name)
	}
	if p.inImage {
		return p.refuse("it is not in the image's PATH (%s)", search)
	}
	return p.refuse("it is not in PATH (%s), or the host's user cannot reach it there; install it for all users or add it to the build", search)
}

// whyNotExecutable says why this thread cannot execute a file, or returns "" if it can.
func (p *program) whyNotExecutable(asSeen string) string {
	path := p.onDisk(asSeen)
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return "is in a folder that the host's user cannot reach; install it for all users or add it to the build"
	case errors.Is(err, fs.ErrNotExist) && p.inImage:
		return "is not in the image; a relative path starts from " + p.dir + ", and the folder's files are in ${BUILD_DIR}"
	case errors.Is(err, fs.ErrNotExist) && onMachine(asSeen):
		return "is hidden from hosts; " + howToShow
	case errors.Is(err, fs.ErrNotExist):
		return "does not exist; check the path, which is relative to the build's folder"
	case err != nil:
		return "cannot be opened: " + err.Error()
	case !info.Mode().IsRegular():
		return "is not a file; name the program itself"
	case info.Mode()&0o111 == 0:
		return "is not executable; run chmod +x on it and deploy again"
	case errors.Is(unix.Faccessat2(unix.AT_FDCWD, path, unix.X_OK, unix.AT_EACCESS), unix.EACCES):
		return "is not executable by the host's user; run chmod a+rx on it, and check for a noexec mount"
	}
	return ""
}

func onMachine(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// inspect looks in the file for a reason that the kernel would refuse it.
func (p *program) inspect() error {
	f, err := os.OpenFile(p.onDisk(p.path), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil // a program need not be readable
	}
	defer func() { _ = f.Close() }()
	head := make([]byte, 256)
	n, _ := f.Read(head)
	head = head[:n]
	switch {
	case bytes.HasPrefix(head, []byte("#!")):
		line, _, _ := strings.Cut(string(head[2:]), "\n")
		words := strings.Fields(line)
		if strings.HasSuffix(line, "\r") {
			return p.refuse("its #! line ends in a carriage return; save it with Unix (LF) line endings")
		} else if len(words) == 0 {
			return p.refuse("its #! line names no interpreter")
		} else if why := p.whyNotExecutable(p.resolve(words[0])); why != "" {
			return p.refuse("its #! interpreter %q %s", words[0], why)
		}
		return nil
	case bytes.HasPrefix(head, []byte("\xef\xbb\xbf#!")):
		return p.refuse("a byte-order mark comes before its #! line; save it without one")
	case bytes.HasPrefix(head, []byte(elf.ELFMAG)):
		return p.inspectELF(f)
	}
	return p.refuse("it is neither a Linux program nor a script with a #! line; build it for linux/%s", runtime.GOARCH)
}

func (p *program) inspectELF(f *os.File) error {
	file, err := elf.NewFile(f)
	if err != nil {
		return p.refuse("it is damaged (%v); build it again", err)
	}
	if want, ok := machines[runtime.GOARCH]; ok && file.Machine != want {
		return p.refuse("it is built for another architecture (%s); build it for linux/%s", file.Machine, runtime.GOARCH)
	}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			name := make([]byte, min(segment.Filesz, 4096))
			n, _ := segment.ReadAt(name, 0)
			if loader := string(bytes.TrimRight(name[:n], "\x00")); p.whyNotExecutable(loader) != "" {
				return p.refuse("its loader %q is missing; link it statically or against this machine's C library", loader)
			}
		}
	}
	return nil
}

// isScript reports whether the file starts with #!. The kernel may not report a
// script's faults: it hands a carriage return after "#!/usr/bin/env sh" to env.
func (p *program) isScript() bool {
	fd, err := unix.Open(p.onDisk(p.path), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	var head [2]byte
	_, _ = unix.Read(fd, head[:])
	return string(head[:]) == "#!"
}

func (p *program) explain(cause error) error {
	if err := p.inspect(); err != nil {
		return err
	}
	if errors.Is(cause, unix.EACCES) && !p.inImage {
		return fault.New(fault.WakeFailed, "cannot run %q: %w; if it or its interpreter is hidden from hosts, %s", p.name, cause, howToShow)
	}
	return fault.New(fault.WakeFailed, "cannot run %q: %w", p.name, cause)
}
