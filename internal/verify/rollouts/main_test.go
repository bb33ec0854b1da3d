// Package rollouts tests on the real binary how builds reach hosts, and how they leave them.
package rollouts

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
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

	addTable = "CREATE TABLE extra (x)"
)

// release is one version of releaseapp.
type release struct {
	app, version string
	args         []string
	// migrate is the SQL of its migration, and then more arguments for that.
	migrate []string
	config  []string
	swap    string
	// settle defaults to next to nothing.
	settle   string
	tolerate int
}

func (r release) folder(t *testing.T, n *rig.Node) string {
	t.Helper()
	config := append([]string{`health = "/ping"`}, r.config...)
	if r.migrate != nil {
		command, err := json.Marshal(slices.Concat([]string{"./app", "-sql"}, r.migrate))
		rig.Must(t, err)
		config = append(config, "migrate = "+string(command))
	}
	config = append(config, "[rollout]", fmt.Sprintf("swap = %q\nsettle = %q", cmp.Or(r.swap, "hold"), cmp.Or(r.settle, "1ms")))
	config = append(config, fmt.Sprint("tolerate = ", r.tolerate))
	program := rig.Program(t, "./internal/verify/rollouts/releaseapp")
	return n.Folder(rig.App{Name: r.app, Program: program, Args: append([]string{"-version", r.version}, r.args...), Config: config})
}

// site is an app, reached through one node.
type site struct {
	*rig.Node
	t   *testing.T
	app string
	// lulls makes write leave its hosts empty for half of the time, however slow the machine, since a beta waits for that.
	lulls bool
}

func lone(t *testing.T) *rig.Node {
	t.Helper()
	t.Parallel()
	return rig.Start(t, rig.Options{})
}

// open deploys version 1 of an app, and wakes its hosts.
func open(t *testing.T, n *rig.Node, app string, hosts ...string) site {
	t.Helper()
	s := site{Node: n, t: t, app: app}
	s.deploy(release{version: "1"})
	for _, host := range hosts {
		s.create(host, "")
		s.serves(host, "1")
	}
	return s
}

func (s site) create(host, node string) {
	s.t.Helper()
	s.Call(http.MethodPost, "/v1/hosts", fmt.Sprintf(`{"name": %q, "app": %q, "node": %q}`, host, s.app, node)).Is(s.t, http.StatusCreated)
}

func (s site) deployArgs(r release, flags []string) []string {
	r.app = s.app
	return append([]string{"deploy", r.folder(s.t, s.Node)}, flags...)
}

func (s site) deploy(r release, flags ...string) wire.Rollout {
	s.t.Helper()
	return rig.JSON[wire.Rollout](s.Node, s.deployArgs(r, flags)...)
}

// deployFails returns what the user is told.
func (s site) deployFails(r release, flags ...string) string {
	s.t.Helper()
	return s.Refuses("deploy-failed", s.deployArgs(r, flags)...)
}

func (s site) report() wire.Report {
	s.t.Helper()
	return rig.Decode[wire.Report](s.t, s.Call(http.MethodGet, "/v1/apps/"+s.app+"/rollout", "").Is(s.t, http.StatusOK).Body)
}

func (s site) line(host string) wire.HostReport {
	s.t.Helper()
	hosts := s.report().Hosts
	return hosts[slices.IndexFunc(hosts, func(h wire.HostReport) bool { return h.Name == host })]
}

// ends waits for the rollout's end, which must be the given one.
func (s site) ends(state string) (report wire.Report) {
	s.t.Helper()
	rig.Await(s.t, "the rollout of "+s.app+" to end", func() bool {
		report = s.report()
		return slices.Contains([]string{wire.RolloutDone, wire.RolloutFailed, wire.RolloutRolledBack}, report.Rollout.State)
	})
	rig.Equal(s.t, "the end of the rollout of "+s.app+" ("+report.Rollout.Reason+")", report.Rollout.State, state)
	return report
}

func (s site) page(host, path string) string {
	s.t.Helper()
	return s.Get(host, path).Is(s.t, http.StatusOK).Body
}

func (s site) serves(host, version string) {
	s.t.Helper()
	rig.Equal(s.t, "the version on "+host, s.page(host, "/"), version)
}

func (s site) awaitServing(host, version string) {
	s.t.Helper()
	rig.Await(s.t, host+" to serve version "+version, func() bool { return s.Get(host, "/").Body == version })
}

func (s site) add(host, value string) {
	s.t.Helper()
	s.Post(host, "/rows", value).Is(s.t, http.StatusOK)
}

func (s site) has(host, path string, want ...string) {
	s.t.Helper()
	rig.Equal(s.t, path+" of "+host, s.page(host, path), strings.Join(want, " "))
}

// during calls step again and again beside the test, until stop is called.
func during(t *testing.T, step func()) (stop func()) {
	var stopped atomic.Bool
	wait := rig.Background(func() bool {
		// The pace leaves the processors to the nodes.
		for pace := time.Tick(10 * time.Millisecond); !stopped.Load(); <-pace {
			step()
		}
		return true
	})
	stop = func() {
		stopped.Store(true)
		wait()
	}
	t.Cleanup(stop)
	return stop
}

// write adds rows to the hosts in turn. Its check ends that, and requires that no request failed and no row is lost.
func (s site) write(hosts ...string) (check func()) {
	rows, count := map[string][]string{}, 0
	stop := during(s.t, func() {
		host, value, began := hosts[count%len(hosts)], fmt.Sprint(count), time.Now()
		if reply := s.Post(host, "/rows", value); reply.Status != http.StatusOK || reply.Err != nil {
			s.t.Errorf("a write to %s failed: %v", host, reply)
		}
		rows[host], count = append(rows[host], value), count+1
		if s.lulls {
			time.Sleep(min(time.Since(began), time.Second))
		}
	})
	return func() {
		s.t.Helper()
		stop()
		rig.Equal(s.t, "something was written", count > 0, true)
		for host, want := range rows {
			s.has(host, "/rows", want...)
		}
	}
}
