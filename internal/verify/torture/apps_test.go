package torture

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"torpor/internal/verify/images"
	"torpor/internal/verify/rig"
)

// app is one that the run deploys again and again, from one folder.
type app struct {
	name   string
	engine engine
	// config is its part of torpor.toml.
	config []string
	// naps is set if its clients leave its hosts alone now and then.
	naps bool
	// twins is set if it has a second host in a long run, so that its rollouts go on past their canary.
	twins bool

	folder string
	// toml is the torpor.toml of a good build.
	toml string
}

const napper, hibernator = "napper", "hibernator"

func (c *cluster) deployApps(long bool) {
	c.apps = []*app{
		{name: "busy", engine: sqlite, config: []string{`idle = "5m"`}, twins: true},
		{name: "bolt", engine: bbolt, config: []string{`idle = "5m"`}},
		{name: "always", engine: sqlite, config: []string{`idle = "never"`}},
		{name: ballastApp, engine: sqlite, config: append([]string{`idle = "5m"`}, ballastConfig(long)...)},
		{name: hibernator, engine: sqlite, config: []string{`idle = "5m"`, `hibernate = "300ms"`}, naps: true},
		{name: napper, engine: sqlite, config: []string{`idle = "300ms"`}, naps: true},
	}
	first := c.controls[0]
	c.t.Run("an image is among the apps", func(t *testing.T) {
		if reply := first.Call(http.MethodGet, "/v1/build-target?image", ""); strings.Contains(reply.Body, "cannot run images") {
			t.Skip(reply.Body)
		}
		c.apps = slices.Insert(c.apps, 2, &app{name: "image", engine: inImage, config: []string{`idle = "5m"`}, twins: true})
	})
	for _, a := range c.apps {
		c.writeFolder(a)
		first.Run("deploy", a.folder)
		names := []string{a.name + ".localhost"}
		if a.twins && long {
			names = append(names, a.name+"-twin.localhost")
		}
		for _, name := range names {
			first.Run("host", "create", name, "--app", a.name)
			c.hosts = append(c.hosts, &host{name: name, app: a})
		}
	}
}

func (c *cluster) hostNamed(name string) *host {
	return c.hosts[slices.IndexFunc(c.hosts, func(h *host) bool { return h.name == name })]
}

func (c *cluster) writeFolder(a *app) {
	first, program := c.controls[0], rig.Program(c.t, a.engine.program)
	// Clients reach a build while it settles, so that faults meet trials in that phase too.
	config := append(slices.Clone(a.config), "[rollout]", `settle = "500ms"`)
	if a.engine != inImage {
		a.folder = first.Folder(rig.App{Name: a.name, Program: program, Config: config})
		toml, err := os.ReadFile(filepath.Join(a.folder, "torpor.toml"))
		rig.Must(c.t, err)
		a.toml = string(toml)
		return
	}
	const user = 1000
	volume := images.Folder("volume")
	volume.UID, volume.GID = user, user
	layout := rig.Dir(c.t)
	images.Image{
		Layers:     []images.Layer{append(images.Libraries(c.t, program), images.Program("app", program), volume)},
		Entrypoint: []string{"/app"}, User: fmt.Sprint(user, ":", user), Ports: []string{"8080/tcp"}, Volumes: []string{"/volume"},
	}.WriteLayout(c.t, layout, a.name)
	a.folder = rig.Dir(c.t)
	a.toml = first.Marked(fmt.Sprintf("name = %q\nimage = %q\n%s\n[env]\n", a.name, "oci:"+layout, strings.Join(config, "\n")))
	rig.Must(c.t, os.WriteFile(filepath.Join(a.folder, "torpor.toml"), []byte(a.toml), 0o644))
}
