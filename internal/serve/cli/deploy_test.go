package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/machine/disk"
	"torpor/internal/serve/wire"
	"torpor/internal/storage/build"
)

const goodConfig = "\ufeffname = \"notes\"\r\nrun = [\"/bin/sh\"]\r\n"

func appFolder(t *testing.T, config string) string {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "torpor.toml"), []byte(config), 0o600))
	return dir
}

// deployer takes uploads into a real cache, and reports app as each rollout's outcome.
type deployer struct {
	stub
	cache         *build.Cache
	app           wire.App
	outages       int
	deleteHost    error
	takesArchives bool

	mu      sync.Mutex
	changes []string
}

func deploying(t *testing.T, d *deployer, limits build.Limits) *shell {
	dir := filepath.Join(t.TempDir(), "builds")
	t.Cleanup(func() { must(t, disk.RemoveAll(dir)) })
	var err error
	d.cache, err = build.Open(dir, limits)
	must(t, err)
	return newShell(t, d)
}

func (d *deployer) note(change string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.changes = append(d.changes, change)
}

func (d *deployer) history() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return strings.Join(d.changes, "; ")
}

func (d *deployer) Build(_ ctx, id string) (wire.Build, error) {
	_, err := d.cache.Get(id)
	return wire.Build{ID: id}, err
}

func (d *deployer) PutBuild(_ ctx, id string, archive io.Reader) (wire.Build, error) {
	d.note("upload")
	_, err := d.cache.Put(id, archive, build.AnyApp)
	return wire.Build{ID: id}, err
}

func (d *deployer) BuildTarget(ctx, bool) (wire.BuildTarget, error) {
	return wire.BuildTarget{ByFile: !d.takesArchives}, nil
}

func (d *deployer) MissingContents(_ ctx, app, id string, manifest io.Reader) (missing wire.MissingContents, err error) {
	upload, err := d.cache.OpenUpload("default/"+app, id, manifest)
	if err != nil {
		return missing, err
	}
	for _, content := range upload.Manifest.Contents() {
		missing.Hashes = append(missing.Hashes, content.Hash.String())
	}
	return missing, nil
}

func (d *deployer) PutFiles(_ ctx, app, id string, body io.Reader) (wire.Build, error) {
	d.note("upload")
	upload, err := d.cache.OpenUpload("default/"+app, id, body)
	if err != nil {
		return wire.Build{}, err
	}
	draft, err := d.cache.Begin(id, upload.Manifest)
	if err != nil {
		return wire.Build{}, err
	}
	defer draft.Discard()
	if err := upload.Each(draft.Add); err != nil {
		return wire.Build{}, err
	}
	_, err = draft.Install()
	return wire.Build{ID: id}, err
}

func (d *deployer) Deploy(_ ctx, app string, req wire.Deploy) (wire.Rollout, error) {
	d.note(strings.TrimSpace("deploy " + app + " " + req.Host))
	return wire.Rollout{ID: "ours", App: app, Build: req.Build, State: "trying"}, nil
}

func (d *deployer) App(ctx, string) (wire.App, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.outages--
	if d.outages >= 0 {
		return wire.App{}, fault.New(fault.Unavailable, "restarting")
	}
	return d.app, nil
}

func (d *deployer) Apps(ctx) (wire.AppList, error) { return wire.AppList{Apps: []wire.App{d.app}}, nil }

func (d *deployer) DeleteHost(_ ctx, name string, req wire.DeleteHost, _ bool) error {
	d.note(fmt.Sprintf("delete %s %+v", name, req))
	return d.deleteHost
}

func (d *deployer) DeleteApp(_ ctx, name string) error {
	d.note("delete " + name)
	return nil
}

func TestDeployUploadsOnceAndWaitsThroughAnOutage(t *testing.T) {
	d := &deployer{outages: 2, app: wire.App{Rollout: &wire.Rollout{ID: "ours", State: wire.RolloutDone, Swapped: 2}}}
	sh, dir := deploying(t, d, build.Limits{}), appFolder(t, goodConfig)
	sh.run("deploy --host A.test", dir).prints("Deployed notes", "2 hosts", "http://a.test:8080/")
	equal(t, decode[wire.Rollout](sh.run("deploy --json", dir)).State, wire.RolloutDone)
	equal(t, decode[wire.Rollout](sh.run("deploy --json --detach", dir)).State, "trying")
	equal(t, d.history(), "upload; deploy notes a.test; deploy notes; deploy notes")
}

func TestABadFolderOrHostnameCallsNoNode(t *testing.T) {
	sh := offline(t)
	sh.run("deploy", appFolder(t, goodConfig+"idel = \"5m\"\n")).fails(1, fault.InvalidConfig, "torpor.toml:3", `"idel"`)
	sh.run("deploy", appFolder(t, "name = \"notes\"\nrun = [\"./gone\"]\n")).fails(1, fault.InvalidBuild, "./gone")
	sh.run("deploy --json", t.TempDir()).failsInJSON(1, fault.InvalidBuild, "no torpor.toml")
	sh.run("deploy --host a_b", appFolder(t, goodConfig)).fails(1, fault.Invalid, "a_b")
}

func TestAnUploadRefusedPartwayShowsTheNodesReason(t *testing.T) {
	d, dir := &deployer{takesArchives: true}, appFolder(t, goodConfig)
	must(t, os.WriteFile(filepath.Join(dir, "large"), make([]byte, 16<<20), 0o600))
	deploying(t, d, build.Limits{Bytes: 1 << 10}).run("deploy", dir).fails(1, fault.TooLarge, "--max-build-size")
	equal(t, d.history(), "upload")
}

func TestAFailedDeployRemovesOnlyWhatItMade(t *testing.T) {
	const deleteHost = "; delete a {Incarnation:new Purge:true IfUnused:true}"
	failed := func(newHost string) *wire.Rollout {
		return &wire.Rollout{ID: "ours", State: wire.RolloutFailed, Host: "a", NewHost: newHost, Message: "last output: boom"}
	}
	for name, c := range map[string]struct {
		node             *deployer
		cleanUp, mention string
	}{
		"a new app and host":       {&deployer{app: wire.App{Rollout: failed("new")}}, deleteHost + "; delete notes", "was removed"},
		"a new host of an old app": {&deployer{app: wire.App{Build: "old", Rollout: failed("new")}}, deleteHost, "was removed"},
		"an app with variables":    {&deployer{app: wire.App{Variables: 1, Rollout: failed("new")}}, deleteHost, "was removed"},
		"an old host":              {&deployer{app: wire.App{Build: "old", Hosts: 1, Rollout: failed("")}}, "", "torpor logs a"},
		"a new host that was used": {
			&deployer{app: wire.App{Hosts: 1, Rollout: failed("new")}, deleteHost: fault.New(fault.Conflict, "in use")},
			deleteHost, "remains: in use",
		},
	} {
		t.Run(name, func(t *testing.T) {
			deploying(t, c.node, build.Limits{}).run("deploy --host a", appFolder(t, goodConfig)).fails(1, fault.DeployFailed, "last output: boom", c.mention)
			equal(t, c.node.history(), "upload; deploy notes a"+c.cleanUp)
		})
	}
}

func TestADeployWhoseResultIsUnknownRemovesNothing(t *testing.T) {
	slow := &deployer{app: wire.App{Rollout: &wire.Rollout{ID: "ours", State: "trying", NewHost: "new"}}}
	deploying(t, slow, build.Limits{}).run("deploy --host a --timeout 50ms", appFolder(t, goodConfig)).fails(1, fault.Timeout, "continues")
	equal(t, slow.history(), "upload; deploy notes a")

	replaced := &deployer{app: wire.App{Rollout: &wire.Rollout{ID: "theirs", State: wire.RolloutFailed, NewHost: "new"}}}
	deploying(t, replaced, build.Limits{}).run("deploy --host a", appFolder(t, goodConfig)).fails(1, fault.Conflict, "replaced")
	equal(t, replaced.history(), "upload; deploy notes a")
}

func TestAppCommandsShowTheLatestRolloutAndDelete(t *testing.T) {
	d := &deployer{app: wire.App{Name: "notes", Rollout: &wire.Rollout{State: wire.RolloutFailed, Host: "a", Message: "boom"}}}
	sh := newShell(t, d)
	sh.run("app list").prints("notes", "failed")
	equal(t, decode[[]wire.App](sh.run("app list --json"))[0].Name, "notes")
	sh.run("app show notes").prints("failed on a", "boom")
	sh.run("app delete acme/notes").prints("Deleted")
	equal(t, d.history(), "delete acme/notes")
}
