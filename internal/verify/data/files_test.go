package data

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// furnish gives a host one of every kind of entry.
func (s site) furnish() {
	s.t.Helper()
	for _, name := range []string{"plain", "a/b/c/deep", "with space", "naïve-日本語", "not-utf8-\xff", "line\nbreak", "-rf", `back\slash`, "..dots"} {
		s.upload(name, noise(name, 300))
	}
	s.upload("empty", "")
	s.upload("twin", noise("plain", 300))
	s.upload("large", noise("large", 5*mib+1))
	for _, path := range []string{"plain", "a/b"} {
		s.fs("setxattr", path, "user.of="+path)
	}
	for path, mode := range map[string]string{"script": "755", "secret": "600", "locked/read-only": "444"} {
		s.upload(path, mode)
		s.fs("setxattr", path, "user.mode="+mode)
		s.fs("chmod", path, mode)
	}
	s.fs("chmod", "locked", "555")
	s.fs("mkdir", "hollow/inside", "")
	s.fs("chmod", "hollow", "700")
	for link, target := range map[string]string{"to-file": "plain", "to-folder": "a/b", "a/up": "../plain", "dangling": "nowhere", "loop": "loop"} {
		s.fs("symlink", link, target)
	}
}

func TestFilesLinksModesAndEmptyFoldersAllComeBack(t *testing.T) {
	t.Parallel()
	for name, unprivileged := range map[string]bool{"as the test's user": false, "on an unprivileged node": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := deploy(t, rig.Start(t, rig.Options{Unprivileged: unprivileged}), ledger(t))
			s.furnish()
			want := s.tree()
			rig.Equal(t, "the app sees its attribute", strings.HasSuffix(want["plain"], `"user.of"="plain"`), true)
			s.loseDisk()
			s.hasTree(want)
			s.evict()
			s.hasTree(want)
			s.upload("a/b/c/deep", "the app may still write")
			s.upload("hollow/inside/new", "and create")
		})
	}
}

func TestHardLinksAndExtendedAttributesOutliveTheDiskAndAnExport(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.upload("objects/photo", noise("photo", 2*mib))
	names := []string{"objects/photo", "album", "objects/same"}
	for _, name := range names[1:] {
		s.fs("link", names[0], name)
	}
	s.fs("setxattr", "album", "user.etag=1")
	if use := diskUse(t, s.stored()); use >= 3*mib {
		t.Fatalf("the store has %d bytes, so it has the file more than once", use)
	}
	writeAndLoseDisk := func(s site, through, text string) {
		s.upload(through, text)
		s.fs("setxattr", through, "user.etag="+text)
		s.loseDisk()
		tree := s.tree()
		for _, name := range names {
			s.hasFile(name, text)
			rig.Equal(t, "the attribute of "+name, strings.HasSuffix(tree[url.QueryEscape(name)], fmt.Sprintf(`"user.etag"=%q`, text)), true)
		}
	}
	writeAndLoseDisk(s, "objects/same", "before any restore")
	writeAndLoseDisk(s, "objects/photo", "after a restore")
	writeAndLoseDisk(s.sibling(bob, "--import", s.exportFile()), "album", "after an import")
}

func TestALinkOutOfTheFolderIsSavedAsALinkAndNeverFollowed(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	outside := rig.Dir(t)
	writeFile(t, outside+"/private", noise("private", mib))
	s.fs("symlink", "folder", outside)
	s.fs("symlink", "file", outside+"/private")
	if use := diskUse(t, s.stored()); use >= mib {
		t.Fatalf("the store has %d bytes, so it contains the link's target", use)
	}
	s.evict()
	s.hasTree(map[string]string{"folder": "-> " + outside, "file": "-> " + outside + "/private"})
	rig.Equal(t, "bytes outside", diskUse(t, outside), mib)
}

func TestEachKindOfChangeIsSavedBeforeItsReply(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	for _, path := range []string{"a/b/one", "a/b/two", "c/three", "four", "five", "six"} {
		s.upload(path, path)
	}
	for _, change := range []func(){
		func() { s.upload("four", "FOUR") },
		func() { s.fs("chmod", "four", "640") },
		func() { s.fs("setxattr", "four", "user.etag=4"); s.fs("setxattr", "a/b", "user.acl=private") },
		func() { s.fs("removexattr", "a/b", "user.acl") },
		func() { s.fs("rename", "four", "five") },
		func() { s.fs("remove", "five", "") },
		func() { s.fs("rename", "a", "c/moved"); s.upload("c/moved/b/one", "in a folder that has moved") },
		func() { s.fs("remove", "six", ""); s.upload("six/now-a-folder", "6") },
		func() { s.fs("remove", "c", ""); s.fs("symlink", "c", "six") },
	} {
		change()
		want := s.tree()
		s.loseDisk()
		s.hasTree(want)
	}
}

func TestRenamingAFolderUploadsItsFilesNoSecondTime(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.upload("album/photo", noise("photo", 2*mib))
	before := diskUse(t, s.stored())
	s.fs("rename", "album", "archive")
	if grown := diskUse(t, s.stored()) - before; grown > mib {
		t.Fatalf("a rename added %d bytes to the store", grown)
	}
	s.loseDisk()
	s.hasFile("archive/photo", noise("photo", 2*mib))
	s.lacksFile("album/photo")
}

func TestExcludedPathsStayOnTheDiskAndOutOfTheStore(t *testing.T) {
	s := deploy(t, start(t), configured(ledger(t), "[data]", `exclude = ["cache/**", "**/*.tmp"]`))
	s.upload("cached", "kept")
	s.upload("deep/kept", "kept")
	excluded := []string{"cache/page", "cache/a/b/page", "top.tmp", "deep/scratch.tmp"}
	for _, path := range excluded {
		s.upload(path, noise(path, mib))
	}
	s.add("cache/index.db", "row")
	if use := diskUse(t, s.stored()); use >= mib {
		t.Fatalf("the store has %d bytes, so it contains an excluded file", use)
	}
	s.sleep()
	s.hasFile(excluded[0], noise(excluded[0], mib))

	s.loseDisk()
	for _, path := range append(excluded, "cache/index.db") {
		s.lacksFile(path)
	}
	s.hasFile("cached", "kept")
	s.hasFile("deep/kept", "kept")
}

func TestAFifoIsReportedAndHoldsNothingUp(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.fs("fifo", "jobs.pipe", "")
	s.add(mainDB, "beside")
	host := s.n.AwaitHost(ada, "reporting the fifo", func(h wire.Host) bool {
		return slices.ContainsFunc(h.Replication.Problems, func(p string) bool { return strings.Contains(p, "jobs.pipe") })
	})
	rig.Equal(t, fmt.Sprint("healthy with ", host.Replication.Problems), host.Replication.Healthy, false)
	rig.Contains(t, s.n.Run("host", "show", ada), "jobs.pipe")

	s.fs("remove", "jobs.pipe", "")
	s.n.AwaitHost(ada, "healthy", func(h wire.Host) bool { return h.Replication.Healthy && len(h.Replication.Problems) == 0 })
	s.loseDisk()
	s.hasRows(mainDB, "beside")
}
