//go:build full

package apps

import (
	"archive/tar"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"torpor/internal/verify/images"
	"torpor/internal/verify/rig"
)

const documentedImage = "registry.example/team/wiki:1"

// imageApp is an app that comes as an image.
type imageApp struct {
	image images.Image
	// setUp runs once for each host. Any goroutine may call write.
	setUp func(site)
	write func(s site, text string) rig.Reply
	read  func(s site, text string)
	// version returns the image's variable VERSION, as the running host has it.
	version func(site) string
}

// keepsItsWrites takes two hosts through an eviction, a new image, a rollback and a failover with the registry gone.
func (a imageApp) keepsItsWrites(t *testing.T) {
	rig.NeedRoot(t, "only a node that runs as root runs images")
	t.Parallel()
	registry := images.Serve(t)
	c := rig.Found(t, rig.Options{Binary: rig.Production(t)}, "front", "control,edge")
	n, first := c.Nodes[0], c.Join("first", "worker")
	folder := rig.Dir(t)
	recipe := documented(t, "A container image", "toml")
	// A reference that stayed in place would send the deploy to another machine.
	rig.Contains(t, recipe, strconv.Quote(documentedImage))
	deployVersion := func(version string) {
		image := a.image
		image.Env = append(slices.Clip(image.Env), "VERSION="+version)
		config := strings.Replace(recipe, documentedImage, registry.Push("team/wiki:"+version, image), 1)
		writeFile(t, filepath.Join(folder, "torpor.toml"), n.Marked(config+"rollout.settle = \"1ms\"\n[env]\n"))
		rig.Exec(append(n.ClientEnv(), registry.Env()), rig.Production(t), "deploy", folder, "--host", "one.localhost").Exits(t, 0)
	}
	deployVersion("1")
	one := site{t: t, n: n, host: "one.localhost", header: http.Header{}}
	sites := []site{one, one.sibling("wiki")}
	for _, s := range sites {
		a.setUp(s)
	}

	var written []string
	step := func(text, version string) {
		t.Helper()
		var writes []func() rig.Reply
		for _, s := range sites {
			writes = append(writes, rig.Background(func() rig.Reply { return a.write(s, text+"-"+s.host) }))
		}
		written = append(written, text)
		for i, s := range sites {
			if reply := writes[i](); reply.Err != nil || reply.Status >= http.StatusMultipleChoices {
				t.Fatalf("write %s to %s: %v", text, s.host, reply)
			}
			for _, text := range written {
				a.read(s, text+"-"+s.host)
			}
			rig.Equal(t, "the version of "+s.host, a.version(s), version)
		}
	}
	step("new", "1")
	for _, s := range sites {
		n.Run("host", "evict", s.host)
	}
	step("evicted", "1")
	deployVersion("2")
	step("upgraded", "2")
	registry.Close()
	n.Run("rollout", "rollback", "wiki")
	step("rolled-back", "1")
	c.Join("second", "worker")
	first.Kill()
	step("failed-over", "1")
	for _, s := range sites {
		rig.Equal(t, "the node of "+s.host, n.Host(s.host).Node, "second")
	}
}

func versionByExec(s site) string {
	return strings.TrimSpace(s.n.Run("exec", s.host, "--", "sh", "-c", "echo $VERSION"))
}

func TestAnImageOfAStaticProgramWithNoShellKeepsItsWrites(t *testing.T) {
	imageApp{
		image: images.Image{
			Layers:     []images.Layer{{images.Program("server", rig.TestApp(t))}},
			Entrypoint: []string{"/server"}, User: "1000:1000", Ports: []string{"8080/tcp"},
		},
		setUp:   func(s site) { rig.Equal(s.t, "the user", s.n.Info(s.host).UID, 1000) },
		write:   func(s site, text string) rig.Reply { return s.post("/rows", text) },
		read:    func(s site, text string) { rig.Contains(s.t, s.page("/rows"), text) },
		version: func(s site) string { return s.n.Info(s.host).Env["VERSION"] },
	}.keepsItsWrites(t)
}

const giteaEntrypoint = `#!/bin/sh -e
[ "$(stat -c %u /data)" = 1000 ] || chown -R git:git /data
exec setpriv --reuid git --regid git --init-groups "$@"
`

const giteaSettings = `RUN_USER = git
[server]
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[cron.update_checker]
ENABLED = false
[security]
INSTALL_LOCK = true
`

func TestAnImageOfGiteaThatChangesOwnersAndStepsDownKeepsItsWrites(t *testing.T) {
	gitea := rig.Tool(t, "gitea/bin/gitea")
	imageApp{
		image: images.Image{
			Layers: []images.Layer{
				images.WithLibraries(t, "/bin/sh", "/usr/bin/git", "/usr/bin/chown", "/usr/bin/stat", "/usr/bin/setpriv"),
				append(images.Libraries(t, gitea), images.Program("usr/bin/gitea", gitea)),
				{
					{Name: "etc/passwd", Text: "root:x:0:0::/root:/bin/sh\ngit:x:1000:1000::/data:/bin/sh\n"}, {Name: "etc/group", Text: "root:x:0:\ngit:x:1000:\n"},
					{Name: "data/custom/conf/app.ini", Text: giteaSettings, Mode: 0o600}, {Name: "entrypoint", Text: giteaEntrypoint, Mode: 0o755},
				},
			},
			Entrypoint: []string{"/entrypoint"}, Cmd: []string{"gitea", "web"}, Env: []string{"GITEA_WORK_DIR=/data", "HOME=/data", "USER=git"},
			Ports: []string{"22/tcp", "3000/tcp"}, Volumes: []string{"/data"},
		},
		setUp: func(s site) {
			s.exec("/entrypoint", "gitea", "admin", "user", "create", "--admin", "--username", user, "--email", email, "--password", password)
			s.header.Set("Authorization", "Basic "+encode(user+":"+password))
		},
		write: func(s site, text string) rig.Reply {
			return s.post("/api/v1/user/repos", fmt.Sprintf(`{"name": %q}`, text))
		},
		read: func(s site, text string) {
			s.page("/api/v1/repos/" + user + "/" + text)
			// The entrypoint looks only at the top folder, so this owner is the one that was saved.
			head := "/data/data/gitea-repositories/" + user + "/" + text + ".git/HEAD"
			rig.Equal(s.t, "the owner of "+head, s.n.Run("exec", s.host, "--", "stat", "-c", "%U", head), "git\n")
		},
		version: versionByExec,
	}.keepsItsWrites(t)
}

const apacheModules = "/usr/lib/apache2/modules/"

const apacheSettings = `ServerName localhost
Listen 80
User www-data
Group www-data
PidFile /var/run/apache2/apache2.pid
DefaultRuntimeDir /var/run/apache2
ErrorLog /var/log/apache2/error.log
LoadModule mpm_prefork_module ` + apacheModules + `mod_mpm_prefork.so
LoadModule authz_core_module ` + apacheModules + `mod_authz_core.so
LoadModule php_module %s
DocumentRoot /var/www/html
<FilesMatch \.php$>
	SetHandler application/x-httpd-php
</FilesMatch>
`

const notesScript = `<?php
if ($_SERVER['REQUEST_METHOD'] === 'POST') {
	file_put_contents('/var/www/data/notes', file_get_contents('php://input') . "\n", FILE_APPEND) or http_response_code(500);
}
readfile('/var/www/data/notes');
`

func TestAnImageOfPHPBehindApacheOnPort80KeepsItsWrites(t *testing.T) {
	php, err := filepath.Glob(apacheModules + "libphp*.so")
	if err != nil || len(php) == 0 {
		t.Fatal("this needs the Debian package libapache2-mod-php")
	}
	const www = 33
	imageApp{
		image: images.Image{
			Layers: []images.Layer{
				images.WithLibraries(t, "/bin/sh", "/usr/sbin/apache2", php[0], apacheModules+"mod_mpm_prefork.so", apacheModules+"mod_authz_core.so"),
				images.Tree(t, "/usr/share/zoneinfo/Etc", "usr/share/zoneinfo"),
				{
					{Name: "etc/passwd", Text: "root:x:0:0::/root:/bin/sh\nwww-data:x:33:33::/var/www:/bin/sh\n"}, {Name: "etc/group", Text: "root:x:0:\nwww-data:x:33:\n"},
					{Name: "etc/apache2.conf", Text: fmt.Sprintf(apacheSettings, php[0])}, {Name: "var/www/html/notes.php", Text: notesScript},
					images.Folder("run/apache2"), images.Symlink("var/run", "/run"), images.Folder("var/log/apache2"),
					{Name: "var/www/data", Type: tar.TypeDir, UID: www, GID: www}, {Name: "var/www/data/notes", Text: "from the image\n", UID: www, GID: www},
				},
			},
			Cmd: []string{"apache2", "-DFOREGROUND", "-f", "/etc/apache2.conf"}, StopSignal: "SIGWINCH", Ports: []string{"80/tcp"}, Volumes: []string{"/var/www/data"},
		},
		setUp:   func(s site) { rig.Equal(s.t, "the volume's first content", s.page("/notes.php"), "from the image\n") },
		write:   func(s site, text string) rig.Reply { return s.post("/notes.php", text) },
		read:    func(s site, text string) { rig.Contains(s.t, s.page("/notes.php"), text) },
		version: versionByExec,
	}.keepsItsWrites(t)
}

func TestCheckNamesAWriteOutsideAnImagesVolumesAndTemporaryFolders(t *testing.T) {
	rig.NeedRoot(t, "only a node that runs as root runs images")
	t.Parallel()
	folder := rig.Dir(t)
	images.Image{
		Layers: []images.Layer{
			images.WithLibraries(t, "/bin/sh"),
			{images.Program("server", rig.TestApp(t)), images.Folder("srv/uploads"), images.Folder("srv/data")},
		},
		Cmd:   []string{"/bin/sh", "-c", "for dir in /srv/uploads /srv/data /var/log; do echo x >$dir/file; done; exec /server"},
		Ports: []string{"8080/tcp"}, Volumes: []string{"/srv/data"},
	}.WriteLayout(t, filepath.Join(folder, "image"), "wiki")
	writeFile(t, filepath.Join(folder, "torpor.toml"), "name = \"wiki\"\nimage = \"oci:image\"\n")
	checked := rig.Exec(rig.Env(rig.Dir(t)), rig.Production(t), "check", folder, "--json").Exits(t, 0)
	report := rig.Decode[struct {
		ReadOnly []string `json:"read_only"`
	}](t, checked.Stdout)
	rig.Equal(t, "the refused writes", strings.Join(report.ReadOnly, "\n"), `"/srv/uploads/file": to save it, add below [data]: paths = ["/srv/uploads"]`)
}
