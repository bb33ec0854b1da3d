// Package fleet tests clusters of real nodes from outside, one topic a file.
package fleet

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	ada = "ada.localhost"
	bob = "bob.localhost"
	cyd = "cyd.localhost"

	everyRole = "control,worker,edge"
)

// found runs the test in parallel, on a cluster of its own whose first node is c1.
func found(t *testing.T, roles string, flags ...string) (*rig.Cluster, *rig.Node) {
	t.Helper()
	t.Parallel()
	c := rig.Found(t, rig.Options{Flags: flags}, "c1", roles)
	return c, c.Nodes[0]
}

// trio is found with three control nodes.
func trio(t *testing.T, roles string) *rig.Cluster {
	t.Helper()
	c, _ := found(t, roles)
	c.Join("c2", roles)
	c.Join("c3", roles)
	return c
}

// deploy deploys the test app with no host.
func deploy(via *rig.Node) { via.Run("deploy", via.Folder(rig.App{})) }

func create(via *rig.Node, host string, flags ...string) wire.Host {
	return rig.JSON[wire.Host](via, append([]string{"host", "create", host, "--app", "app"}, flags...)...)
}

func postHost(via *rig.Node, host string) rig.Reply {
	return via.Call(http.MethodPost, "/v1/hosts", fmt.Sprintf(`{"name": %q, "app": "app"}`, host))
}

func hostNames(via *rig.Node) string {
	var names []string
	for _, host := range rig.JSON[[]wire.Host](via, "host", "list") {
		names = append(names, host.Name)
	}
	return strings.Join(names, " ")
}

func except(nodes []*rig.Node, out ...*rig.Node) []*rig.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *rig.Node) bool { return slices.Contains(out, n) })
}

func acknowledged(reply rig.Reply) bool { return reply.Err == nil && reply.Status == http.StatusOK }

func addRow(t *testing.T, edge *rig.Node, host, value string) {
	t.Helper()
	edge.Post(host, "/rows", value).Is(t, http.StatusOK)
}

func hasRows(t *testing.T, edge *rig.Node, host string, want ...string) {
	t.Helper()
	rig.Equal(t, "the rows of "+host, edge.Get(host, "/rows").Is(t, http.StatusOK).Body, strings.Join(want, " "))
}

// writer adds rows to a host, one after another, until it is stopped or one is refused.
type writer struct {
	t       *testing.T
	host    string
	count   atomic.Int64
	stopped atomic.Bool
	// end waits for the writer, and returns the reply that ended it.
	end func() rig.Reply
}

// write takes the edges in turn.
func write(t *testing.T, host string, edges ...*rig.Node) *writer {
	w := &writer{t: t, host: host}
	w.end = rig.Background(func() rig.Reply {
		defer w.stopped.Store(true)
		// The pace leaves the processors to the nodes.
		for pace := time.Tick(20 * time.Millisecond); ; <-pace {
			next := int(w.count.Load())
			reply := edges[next%len(edges)].Post(host, "/rows", fmt.Sprint(next))
			if !acknowledged(reply) {
				return reply
			}
			w.count.Add(1)
			if w.stopped.Load() {
				return reply
			}
		}
	})
	t.Cleanup(func() { w.stopped.Store(true) })
	return w
}

// goesOn waits for some more writes to be acknowledged.
func (w *writer) goesOn() {
	w.t.Helper()
	goal := w.count.Load() + 5
	rig.Await(w.t, "writes to "+w.host, func() bool { return w.count.Load() >= goal || w.stopped.Load() })
	if w.stopped.Load() {
		w.t.Fatalf("write %d to %s failed: %v", w.count.Load(), w.host, w.end())
	}
}

// stop returns the rows written, all of which must have been acknowledged.
func (w *writer) stop() []string {
	w.t.Helper()
	w.goesOn()
	w.stopped.Store(true)
	w.end().Is(w.t, http.StatusOK)
	return w.rows()
}

func (w *writer) rows() (rows []string) {
	for i := range w.count.Load() {
		rows = append(rows, fmt.Sprint(i))
	}
	return rows
}

func storeDir(url string) string { return strings.TrimPrefix(url, "file://") }

func newStore(t *testing.T) string { return "file://" + filepath.Join(rig.Dir(t), "store") }

// filesWith lists the files under dir that contain any of the texts.
func filesWith(t *testing.T, dir string, texts ...string) (found []string) {
	t.Helper()
	rig.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && entry.Type().IsRegular() {
			content, err = os.ReadFile(path)
		}
		if holdsAny(string(content), texts) {
			found = append(found, path)
		}
		if os.IsNotExist(err) && path != dir {
			return nil
		}
		return err
	}))
	return found
}

func holdsAny(text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}
