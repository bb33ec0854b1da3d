//go:build full

package install

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/config"
	"torpor/internal/verify/rig"
)

const (
	settingsFile = "etc/torpor/torpor.env"
	unitFile     = "lib/systemd/system/torpor.service"
)

func unpackDeb(t *testing.T) (root string) {
	root = rig.Dir(t)
	output(t, "dpkg-deb", "--extract", released(t, debName), root)
	return root
}

func TestThePackageHasEachFileWithItsOwnerAndMode(t *testing.T) {
	t.Parallel()
	modes := map[string]string{}
	for line := range strings.Lines(output(t, "dpkg-deb", "--contents", released(t, debName))) {
		fields := strings.Fields(line)
		modes[fields[5]] = fields[0]
		rig.Equal(t, "the owner of "+fields[5], fields[1], "root/root")
	}
	const plain = "-rw-r--r--"
	for file, want := range map[string]string{
		"": "drwxr-xr-x", "usr/bin/torpor": "-rwxr-xr-x", settingsFile: "-rw-------", unitFile: plain,
		"usr/share/bash-completion/completions/torpor": plain, "usr/share/zsh/vendor-completions/_torpor": plain,
		"usr/share/fish/vendor_completions.d/torpor.fish": plain, "usr/share/doc/torpor/docs/install.md": plain,
	} {
		rig.Equal(t, "the mode of /"+file, modes["./"+file], want)
	}
	candidate := strings.TrimSpace(output(t, "dpkg-deb", "--field", released(t, debName), "Version"))
	output(t, "dpkg", "--compare-versions", candidate, "lt", "1.2.3")
	output(t, "dpkg", "--compare-versions", candidate, "gt", "1.2.2")
}

func TestAnUpgradeKeepsTheSettingsAndAPurgeKeepsTheData(t *testing.T) {
	t.Parallel()
	root := rig.Dir(t)
	dpkg := func(args ...string) string {
		// The package's scripts see DPKG_ROOT, and leave this machine's services alone.
		scratch := []string{"--root=" + root, "--log=" + os.DevNull, "--force-script-chrootless", "--force-not-root", "--force-bad-path"}
		return output(t, "dpkg", append(scratch, args...)...)
	}
	write := func(file, text string) {
		rig.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, file)), 0o755))
		rig.Must(t, os.WriteFile(filepath.Join(root, file), []byte(text), 0o600))
	}
	exists := func(file string) bool {
		_, err := os.Lstat(filepath.Join(root, file))
		return err == nil
	}
	const key, enabled = "var/lib/torpor/cluster.key", "etc/systemd/system/multi-user.target.wants/torpor.service"
	write("var/lib/dpkg/status", "")
	rig.Contains(t, dpkg("--install", released(t, debName)), "systemctl enable --now torpor")
	rig.Contains(t, output(t, filepath.Join(root, "usr/bin/torpor"), "version"), version)
	rig.Equal(t, "the install enabled the service", exists(enabled), false)

	write(settingsFile, "TORPOR_LISTEN=:80\n")
	write(key, "the key")
	write(enabled, "")
	dpkg("--install", released(t, debName))
	dpkg("--remove", "torpor")
	rig.Equal(t, "the program is left", exists("usr/bin/torpor"), false)
	rig.Equal(t, "the settings", read(t, root, settingsFile), "TORPOR_LISTEN=:80\n")

	rig.Contains(t, dpkg("--purge", "torpor"), "stays in /var/lib/torpor")
	rig.Equal(t, "the settings or the service's link are left", exists(settingsFile) || exists(enabled), false)
	rig.Equal(t, "the cluster key", read(t, root, key), "the key")
}

func TestSystemdAcceptsTheUnitAndItOutwaitsAShutdown(t *testing.T) {
	t.Parallel()
	root := unpackDeb(t)
	// Every service depends on this target, which the scratch root lacks.
	rig.Must(t, os.WriteFile(filepath.Join(root, filepath.Dir(unitFile), "sysinit.target"), []byte("[Unit]\n"), 0o644))
	rig.Equal(t, "systemd's remarks", output(t, "systemd-analyze", "verify", "--man=no", "--root="+root, "torpor.service"), "")

	unit := read(t, root, unitFile)
	rig.Contains(t, unit, "\nType=notify\n", "\nDelegate=yes\n", "\nKillMode=mixed\n", "\nEnvironmentFile=/"+settingsFile+"\n")
	allowed, err := time.ParseDuration(regexp.MustCompile(`\nTimeoutStopSec=(\d+)\n`).FindStringSubmatch(unit)[1] + "s")
	rig.Must(t, err)
	app, err := config.Parse([]byte("name = 'app'\nrun = ['./app']"))
	rig.Must(t, err)
	if needed := 2*app.StopTimeout + 15*time.Second; allowed <= needed {
		t.Errorf("the unit allows %s for a stop, and a default app can take %s", allowed, needed)
	}
}

func TestEachExampleInTheSettingsFileIsAFlagOfServe(t *testing.T) {
	t.Parallel()
	root := unpackDeb(t)
	help := output(t, filepath.Join(root, "usr/bin/torpor"), "serve", "--help")
	examples := regexp.MustCompile(`(?m)^#?TORPOR_(\w+)=`).FindAllStringSubmatch(read(t, root, settingsFile), -1)
	rig.Equal(t, "there are examples", len(examples) > 0, true)
	for _, example := range examples {
		rig.Contains(t, help, " --"+strings.ToLower(strings.ReplaceAll(example[1], "_", "-"))+" ")
	}
}
