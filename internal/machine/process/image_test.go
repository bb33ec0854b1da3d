package process

import (
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"torpor/internal/core/config"
)

// imageOf returns a root folder with some of the machine's programs, and their libraries.
func imageOf(r *Runtime, programs ...string) string {
	root := r.opts.Dir + "/image"
	for _, name := range programs {
		path := must(exec.LookPath(name))
		write(root+"/bin/"+name, string(must(os.ReadFile(path))), 0o755)
		libraries, _ := exec.Command("ldd", path).Output() // it fails for a static program
		for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1) {
			write(root+library, string(must(os.ReadFile(library))), 0o755)
		}
	}
	write(root+"/etc/passwd", "root:x:0:0::/root:/bin/sh\nweb:x:33:33::/srv:/bin/sh\n", 0o644)
	write(root+"/srv/data/seed", "seed\n", 0o640)
	write(root+"/var/log/web/old", "old\n", 0o644)
	check(os.Symlink("/run", root+"/var/run"))
	check(os.Chown(root+"/srv/data/seed", 33, 34))
	return root
}

func imageRunner(t *testing.T) (r *Runtime, run func(change func(*config.Config), script string) string) {
	r = open(t, options(t, false))
	if r.caps.NoImages != "" {
		if os.Geteuid() == 0 && os.Getenv("CI") != "" {
			t.Fatal(r.caps.NoImages)
		}
		t.Skip("this node cannot run images: ", r.caps.NoImages)
	}
	root := imageOf(r, "sh", "cat", "chown", "stat", "setpriv", "id", "touch", "unshare", "grep", "ls", "uname", "mkdir", "stty", "tty")
	return r, func(change func(*config.Config), script string) string {
		s := spec(r, 1)
		s.Image, s.Config.Image = root, config.Image{Ref: "test", Architecture: runtime.GOARCH, WorkDir: "/work", Volumes: []string{"/srv/data"}}
		change(&s.Config)
		tree := must(r.NewTree(s))
		defer func() { must(tree.Stop(bounded(t), 0)) }()
		return output(t, tree, script)
	}
}

func unchanged(*config.Config) {}

func TestAnImagesRootChangesOwnersAndStepsDownWithoutBeingRootOnTheMachine(t *testing.T) {
	r, run := imageRunner(t)
	want(t, run(unchanged, `id -u; pwd; uname -n; grep -c '^ *0 *2147483648 *65536$' /proc/self/uid_map; stat -c %u:%g /srv/data/seed /bin/sh
		chown 33:33 /srv/data; setpriv --reuid 33 --regid 33 --clear-groups sh -c 'echo mine >/srv/data/new; touch /tmp/t /dev/shm/t && echo >/dev/null && id -un'
		touch /var/run/pid /var/log/web/new $DATA/f && cat /var/log/web/old
		touch /etc/x || touch /work/x || touch /run/torpor/build/x || echo read-only; ls /home /usr/local || echo apart
		unshare -m true || unshare -U true || echo 1 >/proc/sys/vm/drop_caches || echo confined`),
		"0", "/work", "a.localhost", "1", "33:34", "0:0", "web", "old", "read-only", "apart", "confined")

	saved := spec(r, 1).Dir.Paths() + "/root/srv/data/new"
	if owner := must(os.Stat(saved)).Sys().(*syscall.Stat_t); owner.Uid != 33 || owner.Gid != 33 {
		t.Errorf("on the disk the file belongs to %d:%d", owner.Uid, owner.Gid)
	}
	want(t, run(unchanged, `cat /srv/data/new; stat -c %u /srv/data; ls /tmp/t /run/pid /var/log/web`), "mine", "33", "/var/log/web:", "old")
}

func TestAFolderBuildGetsAllThatAnImageHasSaved(t *testing.T) {
	r, run := imageRunner(t)
	run(unchanged, `echo home >/run/torpor/home/f; chown 33 /run/torpor/home/f`)
	s := spec(r, 1)
	s.Config.Data.Paths = []string{"/srv"}
	want(t, output(t, must(r.NewTree(s)), `echo more | tee -a /srv/data/seed /run/torpor/home/f >/dev/null && cat /srv/data/seed /run/torpor/home/f`),
		"seed", "more", "home", "more")
}

func TestAnImagesUserOwnsItsFoldersAndScratchMakesPlacesWritable(t *testing.T) {
	_, run := imageRunner(t)
	want(t, run(func(c *config.Config) {
		c.Image.UID, c.Image.GID, c.Image.Groups = 1000, 1000, []int{34}
		c.Data.Paths, c.Data.Scratch = []string{"/new/volume", "uploads"}, []string{"/opt/cache"}
	}, `id -un; id -G; cat /srv/data/seed; touch $DATA/f /new/volume/f /run/torpor/build/uploads/f /opt/cache/f && echo written; grep CapEff /proc/self/status`),
		"app", "1000 34", "seed", "written", "CapEff:\t0000000000000000")

	everywhere := func(c *config.Config) { c.Data.Scratch = []string{"/"} }
	want(t, run(everywhere, `mkdir /made && echo x >>/etc/passwd && echo written`), "written")
	if got := run(everywhere, `ls /; cat /etc/passwd`); strings.Contains(got, "made") || strings.HasSuffix(got, "x") {
		t.Errorf("the next wake has:\n%s", got)
	}
}
