package hostdata

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/machine/datafolder"
	"torpor/internal/machine/hostdir"
	"torpor/internal/storage/history"
)

const volumeFile = "paths/root/var/lib/x"

var imageOwners = hostdir.Owners{
	"data": hostdir.ImageOwner(33, 33), "data/seed": hostdir.ImageOwner(0, 0),
	"paths/root/var": hostdir.ImageOwner(0, 0), volumeFile: hostdir.ImageOwner(999, 0),
}

func ownUser(serial uint64) *history.Owner {
	return &history.Owner{UID: 1<<20 + int(serial), GID: 1<<20 + int(serial)}
}

// isolate gives hosts users of their own, until the node restarts.
func (r *rig) isolate() *rig {
	r.cfg.Owner = ownUser
	return r
}

// eachEntry visits what is in the host's saved folders, with the owner that it should have.
func (r *rig) eachEntry(visit func(path string, want hostdir.Owner) error) {
	r.t.Helper()
	for _, folder := range history.SavedFolders {
		r.must(filepath.WalkDir(r.host.Saved(folder), func(path string, _ fs.DirEntry, err error) error {
			name := strings.TrimPrefix(path, string(r.host)+"/")
			return errors.Join(err, visit(path, imageOwners[name].Or(*ownUser(r.claim().Serial))))
		}))
	}
}

// withVolume returns a sleeping host that has all three saved folders, with imageOwners.
func withVolume(t *testing.T) *rig {
	if os.Geteuid() != 0 {
		t.Skip("only root can change owners")
	}
	r := newRig(t).isolate()
	d := r.wake()
	file := filepath.Join(string(r.host), volumeFile)
	r.must(errors.Join(os.MkdirAll(r.host.Home(), 0o700), os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte("x"), 0o600)))
	r.jot()
	r.eachEntry(func(path string, want hostdir.Owner) error { return os.Lchown(path, want.UID, want.GID) })
	r.sleep(d)
	return r
}

// hasSavedOwners checks the newest point of a host.
func (r *rig) hasSavedOwners(c *claim.Claim, want hostdir.Owners) {
	r.t.Helper()
	r.must(r.Read(r.t.Context(), c, claim.Position{}, func(point *history.Point, dir string) error {
		if got := point.Owners(); !maps.Equal(got, want) {
			r.t.Errorf("the saved owners are %v, want %v", got, want)
		}
		_, err := os.Stat(filepath.Join(dir, volumeFile))
		return err
	}))
}

func TestEveryWayBackToADiskGivesTheOwnersBack(t *testing.T) {
	for name, happen := range map[string]func(r *rig) (holder *rig){
		"a wake from the store": func(r *rig) *rig {
			r.evict()
			return r
		},
		"a wake from a copy that is set aside": func(r *rig) *rig {
			r.must(os.Remove(r.file("seed")))
			r.live(0)
			equal(r.t, "folders set aside", r.aside(), 2)
			return r
		},
		"an unclean stop": func(r *rig) *rig {
			r.wake()
			r.restart()
			return r.isolate()
		},
		"a restore": func(r *rig) *rig {
			point := r.claim().Source
			r.live(0)
			d := r.wake()
			r.must(os.Lchown(r.file("seed"), 5, 5))
			r.sleep(d)
			d = r.data()
			r.must(d.Restore(r.t.Context(), r.beginRestore(point)))
			r.sleep(d)
			return r
		},
		"a move to another region": func(r *rig) *rig {
			target := r.join(r.t, "n2", "west").isolate()
			r.moveTo(target)
			return target
		},
		"a move to a standby with older owners": func(r *rig) *rig {
			target := r.join(r.t, "n2", "east").isolate()
			for _, id := range []int{5, 0} {
				r.must(target.CopyAhead(r.t.Context(), r.claim()))
				d := r.wake()
				r.must(os.Lchown(r.file("seed"), id, id))
				r.sleep(d)
			}
			r.moveTo(target)
			return target
		},
		"a move and a restore on a node that does not isolate yet": func(r *rig) *rig {
			target := r.join(r.t, "n2", "east")
			r.moveTo(target)
			d := target.data()
			r.must(d.Restore(r.t.Context(), target.beginRestore(r.claim().Source)))
			target.sleep(d)
			return target.isolate()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := happen(withVolume(t))
			r.live(0)
			r.eachEntry(func(path string, want hostdir.Owner) error {
				var stat syscall.Stat_t
				err := syscall.Lstat(path, &stat)
				equal(t, "the owner of "+path, hostdir.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}, want)
				return err
			})
			r.hasSavedOwners(r.claim(), imageOwners)
		})
	}
}

func TestANewHostHasTheSavedOwnersAndNotThoseOfItsScratchCopy(t *testing.T) {
	r := withVolume(t)
	create := func(name string) state.CreateHost {
		return state.CreateHost{Host: state.HostRef{Name: name + ".test", Incarnation: "life-" + name}, App: app}
	}
	hasOwners := func(name string, want hostdir.Owners) {
		t.Helper()
		c, err := r.State().Find(create(name).Host)
		r.must(err)
		r.hasSavedOwners(c, want)
	}
	_, _, err := r.Copy(t.Context(), r.claim(), claim.Position{}, create("copy"))
	r.must(err)
	hasOwners("copy", imageOwners)

	var export, unlisted bytes.Buffer
	r.must(r.Export(t.Context(), r.claim(), claim.Position{}, func(_ *history.Point, dir string, owners hostdir.Owners) error {
		return errors.Join(datafolder.PackOwned(&export, dir, owners), os.Remove(dir+"/.torpor/OWNERS"), datafolder.PackOwned(&unlisted, dir, owners))
	}))
	_, err = r.Import(t.Context(), create("import"), &export)
	r.must(err)
	hasOwners("import", imageOwners)
	_, err = r.Import(t.Context(), create("unlisted"), &unlisted)
	r.must(err)
	hasOwners("unlisted", nil)
}

func TestACopyAheadLosesThePathsThatTheHostHasLost(t *testing.T) {
	r := newRig(t)
	target := r.join(t, "n2", "east")
	for _, change := range []func(string) error{func(dir string) error { return os.MkdirAll(dir+"/root", 0o755) }, os.RemoveAll} {
		d := r.wake()
		r.must(target.CopyAhead(t.Context(), r.claim()))
		r.must(change(r.host.Paths()))
		r.sleep(d)
	}
	r.moveTo(target)
	_, err := os.Lstat(target.host.Paths())
	equal(t, "the paths are gone", errors.Is(err, fs.ErrNotExist), true)
}
