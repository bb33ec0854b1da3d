package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// subtree is the part of the cgroup hierarchy that a daemon makes.
type subtree struct {
	path string // parent of the trees' cgroups; empty without cgroups
	leaf string // where the daemon moved itself, if it had to
	// controllers has those that the trees have, and enabled those that the daemon turned on in its own cgroup.
	controllers map[string]bool
	enabled     []string
	// memory is the limit on all trees together, and zero without the controller.
	memory int64
}

func subtreeName(nodeID string) string { return "torpor-" + nodeID }

func isSubtreeOf(nodeID, path string) bool {
	var st unix.Statfs_t
	return filepath.IsAbs(path) && filepath.Base(path) == subtreeName(nodeID) &&
		unix.Statfs(path, &st) == nil && st.Type == unix.CGROUP2_SUPER_MAGIC
}

func (r *Runtime) detectCgroups() error {
	own, err := ownCgroup()
	if r.opts.NoCgroups {
		err = errors.New("they are turned off")
	}
	if err == nil {
		path := filepath.Join(own, subtreeName(r.opts.NodeID))
		if err := r.rememberCgroup(path); err != nil {
			return err
		}
		err = r.cgroups.create(path)
	}
	if err != nil {
		r.note("Hosts run without cgroups (%v), so they do not share the CPU evenly, [limits] cpu is not enforced, and memory is limited only by measuring it.", err)
		return nil
	}
	r.caps.Cgroups = true
	err = r.cgroups.enableControllers()
	if err == nil {
		err = r.cgroups.protectDaemon(r.memory)
	}
	if err != nil {
		r.note("The hosts' cgroups lack some limits (%v).", err)
	}
	r.caps.MemoryLimit = r.cgroups.controllers["memory"]
	if !r.caps.MemoryLimit {
		r.note("There is no cgroup v2 memory controller for hosts, so their memory is limited only by measuring it.")
	}
	if !r.cgroups.controllers["cpu"] {
		r.note("There is no cgroup v2 cpu controller for hosts, so they do not share the CPU evenly, and [limits] cpu is not enforced.")
	}
	return nil
}

func (s *subtree) create(path string) error {
	if err := os.Mkdir(path, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// No tree id has an underscore, so this name is free.
	probe, err := makeCgroup(filepath.Join(path, "_probe"))
	if err == nil {
		err = trySpawn(&syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: probe.fd})
		if err != nil {
			err = fmt.Errorf("start a process in a cgroup: %w", err)
		} else if _, statErr := os.Stat(filepath.Join(probe.path, "cgroup.kill")); statErr != nil {
			err = errors.New("cgroup.kill needs Linux 5.14")
		}
		err = errors.Join(err, probe.release())
	}
	if err != nil {
		_ = os.Remove(path) // an empty cgroup is harmless
		return err
	}
	s.path = path
	return nil
}

func listed(dir, file, word string) bool {
	text, _ := os.ReadFile(filepath.Join(dir, file))
	return slices.Contains(strings.Fields(string(text)), word)
}

// enableControllers hands the controllers that limits use down to the trees.
func (s *subtree) enableControllers() error {
	own := filepath.Dir(s.path)
	s.controllers = map[string]bool{}
	var errs []error
	for _, name := range []string{"memory", "pids", "cpu"} {
		if !listed(own, "cgroup.controllers", name) {
			continue
		}
		if !listed(own, "cgroup.subtree_control", name) {
			if err := s.moveToLeaf(); err != nil {
				return err
			}
			s.enabled = append(s.enabled, name)
			errs = append(errs, writeControl(own, "cgroup.subtree_control", "+"+name))
		}
		err := writeControl(s.path, "cgroup.subtree_control", "+"+name)
		s.controllers[name] = err == nil
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// moveToLeaf takes the daemon out of its cgroup, since one that hands a controller down may contain no process.
func (s *subtree) moveToLeaf() error {
	if s.leaf != "" {
		return nil
	}
	procs, err := os.ReadFile(filepath.Join(filepath.Dir(s.path), "cgroup.procs"))
	if err != nil {
		return err
	}
	if strings.TrimSpace(string(procs)) != strconv.Itoa(os.Getpid()) {
		return errors.New("the daemon shares its cgroup; give it its own, as systemd's Delegate=yes does")
	}
	leaf := s.path + ".daemon"
	if err := os.Mkdir(leaf, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := writeControl(leaf, "cgroup.procs", "0"); err != nil {
		return errors.Join(err, os.Remove(leaf))
	}
	s.leaf = leaf
	return nil
}

func (s *subtree) remove() error {
	if s.path == "" {
		return nil
	}
	if err := removeCgroup(s.path); err != nil || s.leaf == "" {
		return err
	}
	own := filepath.Dir(s.path)
	return errors.Join(
		writeControl(own, "cgroup.subtree_control", "-"+strings.Join(s.enabled, " -")),
		writeControl(own, "cgroup.procs", "0"),
		removeCgroup(s.leaf))
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// ownCgroup returns the folder of this process's v2 cgroup.
func ownCgroup() (string, error) {
	groups, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return "", err
	}
	_, own, _ := strings.Cut("\n"+string(groups), "\n0::")
	own, _, _ = strings.Cut(own, "\n")
	for line := range strings.Lines(string(mounts)) {
		fields := strings.Fields(line)
		if !strings.Contains(line, " - cgroup2 ") || len(fields) < 5 {
			continue
		}
		if rel, err := filepath.Rel(mountEscapes.Replace(fields[3]), own); err == nil && filepath.IsLocal(rel) {
			return filepath.Join(mountEscapes.Replace(fields[4]), rel), nil
		}
	}
	return "", errors.New("cgroup v2 is not mounted")
}
