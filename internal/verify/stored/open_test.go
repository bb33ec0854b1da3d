package stored

import (
	"bytes"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func open(t *testing.T, archive string) {
	t.Helper()
	for name, check := range map[string]func(*testing.T, string, notes){"its folder": resume, "its store and key alone": recoverCluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := unpack(t, archive)
			text, err := os.ReadFile(filepath.Join(dir, notesFile))
			rig.Must(t, err)
			check(t, filepath.Join(dir, nodeFolder), rig.Decode[notes](t, string(text)))
		})
	}
}

// flags name the old authority, under which its certificates are filed. A stored one needs no call to it.
func (said notes) flags() []string {
	return []string{"--listen-tls", "127.0.0.1:0", "--no-https-redirect", "--acme", said.Directory}
}

// resume is an upgrade: the new binary starts on the old folder.
func resume(t *testing.T, folder string, said notes) {
	stillCounts(t, folder, said)
	n := rig.Start(t, options(t, folder, said.flags()...))
	n.Token = said.Token
	stillAnswers(t, n, said.Node)
	rig.Contains(t, n.Run("logs", asleep), "ledgerapp started")
	epoch := n.Host(asleep).Epoch

	serves(t, n, said)
	if said.Format < 2 {
		// Format 1 takes no more rounds, so the folder begins one epoch in today's format.
		epoch++
		rig.Equal(t, "the cause of the new epoch", rig.JSON[[]wire.Point](n, "host", "points", asleep)[0].Cause, "upgrade")
	}
	rig.Equal(t, "the epoch of a host that woke from its own folder", n.Host(asleep).Epoch, epoch)

	// What this version adds to the old files must open as well.
	rows := n.Get(asleep, "/rows").Is(t, http.StatusOK).Body
	n.Run("host", "evict", asleep)
	n.Shutdown()
	n.Restart()
	holds(t, n, asleep, map[string]string{"/rows": rows})
}

// recoverCluster is a recovery after the loss of every machine.
func recoverCluster(t *testing.T, folder string, said notes) {
	n := rig.Prepare(t, options(t, "", said.flags()...))
	n.Recover("--store", "file://"+filepath.Join(folder, "store"), "--key", filepath.Join(folder, "cluster.key"), "--yes").Exits(t, 0)
	n.Restart()
	n.Token = said.Token
	stillAnswers(t, n, said.Recovered)
	serves(t, n, said)
}

// serves checks that every host has its data and its restrictions, and takes a write.
func serves(t *testing.T, n *rig.Node, said notes) {
	t.Helper()
	// An old point goes when its host next runs, so it comes first.
	n.Run("host", "restore", asleep, "--point", said.Earlier, "--as", "earlier.localhost")
	holds(t, n, "earlier.localhost", said.EarlierData)

	rig.Equal(t, "whether the certificate is the stored one", bytes.Equal(certificateOf(t, n, asleep), said.Certificate), true)
	n.Get(deleted, "/").Is(t, http.StatusNotFound)
	n.Get(stopped, "/").Refused(t, "stopped")
	n.Get(fenced, "/").Refused(t, "fenced")
	n.Run("host", "start", stopped)
	n.Run("host", "unfence", fenced, "--generation", "5", "--owner", "backup")
	holds(t, n, alias, said.Data[asleep])
	holds(t, n, unused, map[string]string{"/rows": ""})
	for host, data := range said.Data {
		holds(t, n, host, data)
		n.Post(host, "/rows", "written by a later version").Is(t, http.StatusOK)
		holds(t, n, host, map[string]string{"/rows": data["/rows"] + "written by a later version\n"})
	}
	if said.Format >= 2 {
		n.Post(evicted, "/file?path=holes", "through one name").Is(t, http.StatusOK)
		holds(t, n, evicted, map[string]string{"/file?path=uploads/second-name": "through one name"})
	}
	n.Run(slices.Concat([]string{"verify"}, slices.Collect(maps.Keys(said.Data)))...)
}

func holds(t *testing.T, n *rig.Node, host string, data map[string]string) {
	t.Helper()
	// In this order the databases are open before the tree is described.
	for _, path := range slices.Sorted(maps.Keys(data)) {
		rig.Equal(t, host+path, n.Get(host, path).Is(t, http.StatusOK).Body, data[path])
	}
}
