//go:build full

package apps

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"torpor/internal/verify/rig"
)

// flows is Node-RED, reached through its admin API.
type flows struct{ site }

func nodeREDBuild(t *testing.T, n *rig.Node) string {
	t.Helper()
	// Node finds a package's dependencies only in a folder with this name.
	modules := filepath.Join(rig.Visible(t), "node_modules")
	rig.Mirror(t, rig.Tool(t, "node-red/node_modules"), modules)
	build := documentedBuild(t, n, "Node-RED")
	rig.Must(t, os.Symlink(modules, filepath.Join(build, "node_modules")))
	writeFile(t, filepath.Join(build, "settings.js"), documented(t, "Node-RED", "js"))
	setAdminPassword(n, "node-red")
	return build
}

func deployNodeRED(t *testing.T, n *rig.Node, build string) flows {
	t.Helper()
	f := flows{deploy(t, n, build, "flows.localhost")}
	login := fmt.Sprintf(`{"client_id": "node-red-admin", "grant_type": "password", "scope": "*", "username": "admin", "password": %q}`, password)
	granted := rig.Decode[struct {
		Token string `json:"access_token"`
	}](t, f.post("/auth/token", login).Is(t, http.StatusOK).Body)
	f.header.Set("Authorization", "Bearer "+granted.Token)
	return f
}

func (f flows) add(label string) rig.Reply {
	return f.post("/flow", fmt.Sprintf(`{"label": %q, "nodes": [{"id": %q, "type": "comment"}]}`, label, label))
}

func (f flows) labels() (labels []string) {
	f.t.Helper()
	for _, node := range rig.Decode[[]struct{ Type, Label string }](f.t, f.page("/flows")) {
		if node.Type == "tab" {
			labels = append(labels, node.Label)
		}
	}
	return labels
}

// localCopies counts the files of flows anywhere in the host's local folder.
func (f flows) localCopies() (count int) {
	f.t.Helper()
	rig.Must(f.t, filepath.WalkDir(f.folder(), func(path string, _ fs.DirEntry, err error) error {
		if os.IsNotExist(err) {
			return nil
		}
		if filepath.Base(path) == "flows.json" {
			count++
		}
		return err
	}))
	return count
}

func TestNodeREDKeepsTheFlowsUnderItsHomeWithoutItsLocalFolder(t *testing.T) {
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		f := deployNodeRED(t, n, nodeREDBuild(t, n))
		f.add("first").Is(t, http.StatusOK)
		rig.Equal(t, "local copies of the flows", f.localCopies(), 1)
		f.evict()
		rig.Equal(t, "local copies after the eviction", f.localCopies(), 0)
		rig.Equal(t, "the flows after the eviction", fmt.Sprint(f.labels()), "[first]")

		f.add("second").Is(t, http.StatusOK)
		f.crash()
		rig.Equal(t, "the flows after the crash", fmt.Sprint(f.labels()), "[first second]")
		n.Run("verify")
	})
}

func (f flows) has(label string) bool { return slices.Contains(f.labels(), label) }

func TestAWebhookThatWakesNodeREDReachesItsFlow(t *testing.T) {
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	f := deployNodeRED(t, n, nodeREDBuild(t, n))
	f.post("/flow", `{"label": "hook", "nodes": [
		{"id": "in", "type": "http in", "method": "post", "url": "/hook", "wires": [["out"]]},
		{"id": "out", "type": "http response"}]}`).Is(t, http.StatusOK)
	for range 5 {
		n.Run("host", "sleep", f.host)
		reply := f.post("/hook", `{"n":1}`).Is(t, http.StatusOK)
		rig.Equal(t, "the flow's answer", reply.Body, `{"n":1}`)
		rig.Equal(t, "the webhook woke the host", reply.Header.Get("Torpor-Wake") != "", true)
	}
}

func TestNodeREDRefusesStrangersAndDoesNotStartWithoutAPassword(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	build := nodeREDBuild(t, n)
	n.Run("env", "set", "ADMIN_PASSWORD=", "--secret", "--app", "node-red")
	rig.Contains(t, n.Try("deploy", build, "--host", "flows.localhost").Exits(t, 1).Text(), "settings.js")

	setAdminPassword(n, "node-red")
	stranger := flows{deploy(t, n, build, "flows.localhost")}
	stranger.add("a-strangers").Is(t, http.StatusUnauthorized)
	stranger.get("/flows").Is(t, http.StatusUnauthorized)
}

func TestNodeREDWakesWithFlowsThatCannotStartSoThatTheyCanBeMended(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	f := deployNodeRED(t, n, nodeREDBuild(t, n))
	f.post("/flows", `[{"id": "tab", "type": "tab", "label": "broken"}, {"id": "a", "z": "tab", "type": "unheard-of"}]`).Is(t, http.StatusNoContent)
	n.Run("host", "sleep", f.host)
	rig.Equal(t, "the flows", fmt.Sprint(f.labels()), "[broken]")
}
