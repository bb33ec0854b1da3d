package replica

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/disk"
	"torpor/internal/machine/hostdir"
)

var hostUser = hostdir.Owner{UID: 1 << 20, GID: 1 << 20}

func isolated(t *testing.T, h *host) *host {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can change owners")
	}
	h.opts.Owner = &hostUser
	return h
}

func (h *host) chown(name string, uid, gid int) {
	h.t.Helper()
	check(h.t, os.Lchown(h.path(name), uid, gid))
}

func (h *host) wantSavedOwners(want hostdir.Owners) {
	h.t.Helper()
	point, err := h.reader.Newest(h.t.Context(), h.Status().Position)
	check(h.t, err)
	if got := point.Owners(); !maps.Equal(got, want) {
		h.t.Fatalf("the saved owners are %v, want %v", got, want)
	}
}

func (h *host) wantOnDisk(name string, want hostdir.Owner, mode fs.FileMode) {
	h.t.Helper()
	info, err := os.Lstat(h.path(name))
	check(h.t, err)
	stat := info.Sys().(*syscall.Stat_t)
	if got := (hostdir.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}); got != want || info.Mode() != mode {
		h.t.Fatalf("%s is %v of %v, want %v of %v", name, info.Mode(), got, mode, want)
	}
}

func TestAChownIsWaitedForAndCostsNoContent(t *testing.T) {
	h := isolated(t, newHost(t))
	h.app.create("app.db", "wal")
	h.app.do(order{Op: "write", Path: "large", Size: 1 << 20})
	check(t, os.Symlink("large", h.path("link")))
	h.begin()
	h.Run(h)
	h.app.insert("app.db", 10)
	h.save()
	want := h.Owners()
	for name, saved := range map[string]string{".": "data", "large": "data/large", "link": "data/link", "app.db": "data/app.db"} {
		for _, c := range []struct {
			uid, gid int
			saved    bool
		}{{33, 65535, true}, {hostUser.UID, 33, false}, {0, 0, true}, {33, 65536, false}} {
			sent := h.sent.Load()
			h.chown(name, c.uid, c.gid)
			h.save()
			delete(want, saved)
			if c.saved {
				want[saved] = hostdir.ImageOwner(uint32(c.uid), uint32(c.gid))
			}
			h.wantSavedOwners(want)
			sent = h.sent.Load() - sent
			if sent > 1000 {
				t.Errorf("a chown of %s sent %d bytes", name, sent)
			}
		}
	}
}

const setgid = fs.ModeSetgid | 0o755

// withOwners returns a host whose folders are its own, with a setgid file of 33:34, a file of root and a file of its own.
func withOwners(t *testing.T) (*host, hostdir.Owners) {
	h := isolated(t, newHost(t))
	for _, name := range []string{"setgid", "root", "own"} {
		h.write(name, name)
	}
	for _, name := range []string{".", "../home", "own"} {
		h.chown(name, hostUser.UID, hostUser.GID)
	}
	h.chown("setgid", 33, 34)
	check(t, os.Chmod(h.path("setgid"), setgid))
	h.begin()
	return h, hostdir.Owners{"data/setgid": hostdir.ImageOwner(33, 34), "data/root": hostdir.ImageOwner(0, 0)}
}

func TestAnEpochOnKnownFilesKeepsTheirOwnersAndSeesAChownSince(t *testing.T) {
	h, want := withOwners(t)
	start, read := h.moved(), h.read.Load()
	h.beginWith(start)
	if h.read.Load() != read {
		t.Error("the first round read known files")
	}
	h.wantSavedOwners(want)
	h.wantOnDisk("setgid", hostdir.Owner{UID: 33, GID: 34}, setgid)

	start = h.moved()
	h.chown("own", 7, 7)
	// With coarse times, the chown may leave the stamp as it was.
	var stat unix.Stat_t
	check(t, unix.Lstat(h.path("own"), &stat))
	start.Known["data/own"].Stamp = disk.StampOf(&stat)
	h.beginWith(start)
	want["data/own"] = hostdir.ImageOwner(7, 7)
	h.wantSavedOwners(want)
}

func TestOwnersOutliveANodeThatDoesNotIsolateAndItsOwnAreNeverSaved(t *testing.T) {
	h, want := withOwners(t)
	h.opts.Owner = nil
	h.beginWith(h.moved())
	h.wantOnDisk("own", hostdir.Owner{}, 0o644)
	h.stop()
	h.wake()
	h.write("setgid", "changed")
	h.write("new", "text")
	h.stop()
	h.wantSavedOwners(want)

	h.opts.Owner = &hostUser
	h.wake()
	h.stop()
	h.wantSavedOwners(want)
	h.wantOnDisk("setgid", hostdir.Owner{UID: 33, GID: 34}, setgid)
	h.wantOnDisk("root", hostdir.Owner{}, 0o644)
	h.wantOnDisk("new", hostUser, 0o644)
}

func TestAChownOfASymlinkIsSavedUnderItsOtherNames(t *testing.T) {
	h := isolated(t, newHost(t))
	check(t, errors.Join(os.Symlink("target", h.path("a")), os.Link(h.path("a"), h.path("b"))))
	h.begin()
	h.chown("a", 1, 1)
	h.step()
	h.wantRestorable()
	h.chown("a", 2, 2)
	h.remove("a")
	h.step()
	h.wantRestorable()
}
