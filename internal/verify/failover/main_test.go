// Package failover tests, on clusters of the real binary, that hosts move and
// outlive their nodes with one writer and nothing lost. Each file has one topic.
package failover

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"torpor/internal/core/lease"
	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for leases. The command line still wins.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	rig.Main(m)
}

const (
	everything = "control,worker,edge"
	front      = "control,edge"
	worker     = "worker"

	// pastTheLeases is how long a fault lasts in order to be too long for both leases.
	pastTheLeases = lease.RaftOver + lease.WitnessOver + lease.Tick
)

// world is a cluster with the ledger app.
type world struct {
	*rig.Cluster
	t *testing.T
	// via is the node whose API and edge the test uses.
	via *rig.Node
	// switches contains files named HOST@NODE'S-ID, each of which keeps that host from starting on that node.
	switches string
	// program is the ledger app, where hosts can see it.
	program string
	// flags gives each node its own.
	flags func(name string) []string
}

// found starts a cluster whose first node is n1.
func found(t *testing.T, roles string) *world {
	t.Helper()
	return foundWith(t, rig.Options{}, roles, func(string) []string { return nil })
}

func foundWith(t *testing.T, opts rig.Options, roles string, flags func(name string) []string) *world {
	t.Helper()
	opts.Flags = flags("n1")
	w := &world{t: t, switches: rig.Visible(t), program: filepath.Join(rig.Visible(t), "ledgerapp"), flags: flags}
	rig.Mirror(t, rig.Program(t, "./internal/verify/ledgerapp"), w.program)
	w.Cluster = rig.Found(t, opts, "n1", roles)
	w.via = w.Nodes[0]
	w.deploy("app")
	return w
}

// deploy uploads a script that runs the ledger app, which spares each node a copy of the program.
func (w *world) deploy(name string, config ...string) {
	w.t.Helper()
	script := filepath.Join(rig.Dir(w.t), "app")
	text := fmt.Sprintf("#!/bin/sh\n[ -e %q/\"$TORPOR_HOST@${TORPOR_TREE%%%%/*}\" ] && exit 1\nexec %q\n", w.switches, w.program)
	syscall.ForkLock.RLock() // a child forked meanwhile would make the file busy
	err := os.WriteFile(script, []byte(text), 0o755)
	syscall.ForkLock.RUnlock()
	rig.Must(w.t, err)
	w.via.Run("deploy", w.via.Folder(rig.App{Name: name, Program: script, Config: config}))
}

func (w *world) join(name, roles string, flags ...string) *rig.Node {
	w.t.Helper()
	return w.Join(name, roles, append(w.flags(name), flags...)...)
}

// addRegion adds the region eu, and returns the folder of its store.
func (w *world) addRegion() string {
	w.t.Helper()
	dir := filepath.Join(rig.Dir(w.t), "store")
	w.via.Run("region", "add", "eu", "--store", "file://"+dir)
	return dir
}

func (w *world) storeDir() string { return strings.TrimPrefix(w.Store, "file://") }

func (w *world) awaitState(n *rig.Node, state string) wire.Member {
	w.t.Helper()
	var member wire.Member
	rig.Await(w.t, n.Name+" to be "+state, func() bool { member = w.via.Member(n.Name); return member.State == state })
	return member
}

// steady returns a check that no host has restarted since, and none of the nodes been fenced.
func (w *world) steady(nodes []*rig.Node, sites ...*site) (check func()) {
	w.t.Helper()
	describe := func() (text string) {
		for _, n := range nodes {
			text += fmt.Sprintf("%s has enrollment %d; ", n.Name, w.awaitState(n, "up").Enrollment)
		}
		for _, s := range sites {
			s.write()
			h := s.show()
			text += fmt.Sprintf("%s runs on %s as %d in epoch %d; ", h.Name, h.Node, h.PID, h.Epoch)
		}
		return text
	}
	before := describe()
	return func() {
		w.t.Helper()
		rig.Equal(w.t, "the cluster", describe(), before)
	}
}

// stored lists the files that a directory store has for a host.
func stored(t *testing.T, store string, host wire.Host) (files []string) {
	t.Helper()
	for _, kind := range []string{"hosts", "records"} {
		err := filepath.WalkDir(filepath.Join(store, kind, host.Incarnation), func(path string, entry os.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files = append(files, strings.TrimPrefix(path, store))
			}
			return err
		})
		if !os.IsNotExist(err) {
			rig.Must(t, err)
		}
	}
	return files
}

// hasCopy reports whether a node has a host's database on its disk.
func hasCopy(n *rig.Node, host wire.Host) bool {
	_, err := os.Stat(filepath.Join(n.Data, "hosts", host.Incarnation, "data", "ledger.db"))
	return err == nil
}

// endure lets a fault last.
func endure(span time.Duration) { time.Sleep(span) }

func pid(n *rig.Node) string { return strconv.Itoa(n.Daemon().PID()) }
