package data

import (
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

// home is everything that the node keeps about the host on its own disk.
func (s site) home() string {
	s.t.Helper()
	return filepath.Dir(s.n.HostDir(s.name))
}

// stored is the host's folder in the node's default store.
func (s site) stored() string {
	s.t.Helper()
	return filepath.Join(s.n.Data, "store", "hosts", s.n.Host(s.name).Incarnation)
}

// crash is kill -9 of the daemon, which takes the app with it.
func (s site) crash() {
	s.t.Helper()
	s.n.Kill()
	rig.Await(s.t, "the app to die with the daemon", func() bool { return len(s.n.Processes(s.name)) == 0 })
}

// loseDisk crashes the node and brings it back without the host's local copy.
// Nothing gets a chance to be saved late, so what remains is what the store
// held when the last reply left.
func (s site) loseDisk() {
	s.t.Helper()
	home := s.home()
	s.crash()
	rig.Must(s.t, rig.RemoveAll(home))
	s.n.Restart()
}

func (s site) sleep() {
	s.t.Helper()
	s.n.Run("host", "sleep", s.name)
	rig.Equal(s.t, "the state of "+s.name, s.n.Host(s.name).State, "asleep")
}

// evict leaves the host's data in the store alone.
func (s site) evict() {
	s.t.Helper()
	s.n.Run("host", "evict", s.name)
	rig.Equal(s.t, "the state of "+s.name, s.n.Host(s.name).State, "stored")
	rig.Equal(s.t, "files left in the data folder", len(files(s.t, s.n.HostDir(s.name))), 0)
}

// bucket is the part of the S3 test server that steers it.
type bucket interface {
	SetDelay(time.Duration)
	SetDown(bool)
}

// startOnS3 is start with the store in a bucket of the test's own.
func startOnS3(t *testing.T, flags ...string) (*rig.Node, bucket) {
	t.Helper()
	t.Parallel()
	server := storetest.S3(t)
	n := rig.Start(t, rig.Options{Flags: append(flags, "--store", server.URL()), Env: server.Env()})
	t.Cleanup(func() { server.SetDown(false); server.SetDelay(0) })
	return n, server
}

func storeCalls(n *rig.Node) float64 { return n.Metric("torpor_store_calls_total") }

// startCounted is start for a test that counts store calls or copies the store. The node keeps its usage and timelines back, which it would send on a timer of its own.
func startCounted(t *testing.T) *rig.Node {
	t.Helper()
	n := start(t)
	n.Failpoint("usage-withheld", "node")
	n.Failpoint("timelines-withheld", "node")
	return n
}

// mount mounts source on dir until the test ends or it calls unmount.
func mount(t *testing.T, source, dir, kind string, flags uintptr, options string) (unmount func()) {
	t.Helper()
	rig.NeedRoot(t, "it mounts a file system")
	err := syscall.Mount(source, dir, kind, flags, options)
	if errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EACCES) {
		t.Skipf("root may not mount here: %v", err)
	}
	rig.Must(t, err)
	mounted := true
	unmount = func() {
		if mounted {
			mounted = false
			// The node keeps its store open, so only a lazy unmount succeeds.
			rig.Must(t, syscall.Unmount(dir, syscall.MNT_DETACH))
		}
	}
	t.Cleanup(unmount)
	return unmount
}

// files maps each regular file below dir to its size. A missing dir has none.
func files(t *testing.T, dir string) map[string]int64 {
	t.Helper()
	sizes := map[string]int64{}
	rig.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var info fs.FileInfo
			info, err = entry.Info()
			if err == nil {
				sizes[path] = info.Size()
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // the node may remove a file during the walk
		}
		return err
	}))
	return sizes
}

func diskUse(t *testing.T, dir string) (total int64) {
	t.Helper()
	for _, size := range files(t, dir) {
		total += size
	}
	return total
}

// staysAt fails the test if measure changes within several periods of the
// node's one-second timers. An absence has no event to wait for, and a slow
// machine cannot make this check fail.
func staysAt[T comparable](t *testing.T, what string, measure func() T) {
	t.Helper()
	want := measure()
	ticks := time.NewTicker(250 * time.Millisecond)
	defer ticks.Stop()
	for range 12 {
		<-ticks.C
		rig.Equal(t, what, measure(), want)
	}
}
