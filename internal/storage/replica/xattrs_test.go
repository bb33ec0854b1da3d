package replica

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/xattr"
)

// withXattrs returns an attached host with a large file, a folder and a database, each of which has an attribute.
func withXattrs(t *testing.T) *host {
	t.Helper()
	h := withDatabase(t)
	h.app.do(order{Op: "write", Path: "large", Size: 1 << 20})
	h.app.do(order{Op: "mkdir", Path: "folder"})
	for _, name := range []string{"large", "folder", "app.db"} {
		h.app.do(order{Op: "setxattr", Path: name, Text: "user.a", Size: 20})
	}
	h.step()
	return h
}

func TestAnExtendedAttributeAloneIsWaitedForAndCostsNoContent(t *testing.T) {
	t.Parallel()
	h := withXattrs(t)
	h.Run(h)
	for _, name := range []string{".", "../home", "large", "folder", "app.db"} {
		for _, o := range []order{{Op: "setxattr", Size: 20, Seed: 1}, {Op: "removexattr"}, {Op: "setxattr"}} {
			sent := h.sent.Load()
			o.Path, o.Text = name, "user.a"
			h.app.do(o)
			h.save()
			if sent = h.sent.Load() - sent; sent == 0 || sent > 1000 {
				t.Errorf("%+v sent %d bytes", o, sent)
			}
			h.wantRestorable()
		}
	}
}

func TestExtendedAttributesOutliveASleepAndAMoveUnread(t *testing.T) {
	t.Parallel()
	h := withXattrs(t)
	h.stop()
	h.wake()
	start := h.moved()
	read := h.read.Load()
	h.beginWith(start)
	if read = h.read.Load() - read; read > 0 {
		t.Errorf("the first round read %d bytes", read)
	}
	if describeXattrs(t, h.path("large")) == "" {
		t.Fatal("the move has lost the attribute")
	}
	h.wantRestorable()
}

func TestASleepingFolderThatLostAnExtendedAttributeIsNotTrusted(t *testing.T) {
	for _, name := range []string{"large", "folder"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := withXattrs(t)
			h.stop()
			check(t, unix.Removexattr(h.path(name), "user.a"))
			eventually(t, "the change shows in the stamp", func() bool {
				stat, err := h.lstat("data/" + name)
				check(t, errors.Join(err, os.Chmod(h.path(name), modeOf(&stat))))
				return stat.Ctim != h.files["data/"+name].stamp.Changed
			})
			if _, err := Resume(h.opts, h.Status().Position); !errors.Is(err, ErrChanged) {
				t.Fatalf("the wake gives %v", err)
			}
		})
	}
}

func TestAnswersWaitWhileExtendedAttributesAreOverTheLimit(t *testing.T) {
	for _, name := range []string{"large", "folder"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := withXattrs(t)
			h.xattrBytes = xattr.MaxTotal - 50
			h.app.do(order{Op: "setxattr", Path: name, Text: "user.a", Size: 100})
			wanted := h.due()
			h.step()
			if err := h.Status().Err; h.saved.Load() >= wanted || err == nil || !strings.Contains(err.Error(), "limit of 256 MiB; give it fewer") {
				t.Fatalf("%d of %d changes count as saved: %v", h.saved.Load(), wanted, err)
			}
			h.app.do(order{Op: "setxattr", Path: name, Text: "user.a", Size: 60})
			wanted = h.due()
			h.step()
			if err := h.Status().Err; h.saved.Load() < wanted || err != nil {
				t.Fatalf("%d of %d changes count as saved: %v", h.saved.Load(), wanted, err)
			}
			h.wantRestorable()
		})
	}
}
