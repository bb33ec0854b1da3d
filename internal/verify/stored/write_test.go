package stored

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"torpor/internal/machine/hostdir"
	"torpor/internal/verify/pebble"
	"torpor/internal/verify/rig"
)

// Each host is named for how the archive leaves it.
const (
	asleep  = "asleep.localhost"
	evicted = "evicted.localhost"
	killed  = "killed.localhost"
	pinned  = "pinned.localhost"
	stopped = "stopped.localhost"
	fenced  = "fenced.localhost"
	unused  = "unused.localhost"
	deleted = "deleted.localhost"
	alias   = "www.asleep.localhost"

	app    = "acme/ledger"
	secret = "a secret that only the cluster key opens"

	savedPath = "/var/lib/ledger"
)

// write runs a node through a short life, and returns the folder that contains its data and the notes.
func write(t *testing.T) string {
	t.Helper()
	dir := rig.Dir(t)
	rig.Must(t, os.Chmod(dir, 0o777))
	// The certificate is over by the time anyone opens the folder, so that today's test is next year's too.
	opts := options(t, filepath.Join(dir, nodeFolder), "--name", "first", "--cert-lifetime", "5s", "--snapshot-every", "16")
	// An archive that named a cgroup would have its reader clear that.
	opts.Unprivileged, opts.NoCgroups = true, true
	authority := pebble.Start(t, pebble.Options{Lifetime: 90 * 365 * 24 * time.Hour})
	opts.Flags = slices.Concat(opts.Flags, authority.Flags, []string{"--no-https-redirect"})
	n := rig.Start(t, opts)
	authority.Reaches(n)
	said := notes{Format: 2, Token: configure(t, n), Directory: authority.Directory}
	said.Certificate = certificateOf(t, n, asleep)
	said.Earlier, said.EarlierData = fill(t, n)
	said.Data = map[string]map[string]string{}
	for _, host := range []string{asleep, evicted, pinned, stopped, fenced} {
		said.Data[host] = dataOf(t, n, host)
	}
	awaitFile(t, "a Raft snapshot", n.Data, "raft", "snapshots", "*[0-9]", "meta.json")
	n.Shutdown()
	foldUsage(t, n.Data)

	// This life takes no snapshot, so its changes are only in the log.
	n.Launch("--snapshot-every", "1000000")
	n.AwaitReady()
	leave(t, n)
	said.Data[killed] = dataOf(t, n, killed)
	said.Node, said.Recovered = answersOf(t, n, nodeAnswers), answersOf(t, n, recoveredAnswers)
	// A report has the node store what it has counted.
	n.Run("usage", "--strict")
	n.Kill()
	rig.Await(t, "the app to die with its daemon", func() bool { return len(n.Processes(killed)) == 0 })

	said.Time = time.Now()
	said.Usage = usageOf(t, n.Data, said.Time)
	rig.Equal(t, "whether both lives' requests are stored", said.Usage[asleep].Requests > 32 && said.Usage[killed].Requests > 0, true)

	reboot(t, n)
	text, err := json.MarshalIndent(said, "", "\t")
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(filepath.Join(dir, notesFile), text, 0o644))
	return dir
}

func awaitFile(t *testing.T, what string, pattern ...string) {
	t.Helper()
	rig.Await(t, what, func() bool {
		found, err := filepath.Glob(filepath.Join(pattern...))
		rig.Must(t, err)
		return len(found) > 0
	})
}

// build is a folder whose app notes its variables in a file, and then serves.
func build(t *testing.T, last string) string {
	t.Helper()
	dir := rig.Dir(t)
	script := "#!/bin/sh\n" + `echo "$PLAN $PASSWORD $(cat lib/note)" >"$DATA_DIR/started-with"` + "\n" + last + "\n"
	config := fmt.Sprintf("name = %q\nrun = [\"./start\"]\nhealth = \"/ping\"\n[data]\npaths = [%q]\nretention = \"36500d\"\n[rollout]\nsettle = \"1ms\"\n", app, savedPath)
	rig.Must(t, os.Mkdir(filepath.Join(dir, "lib"), 0o755))
	for name, text := range map[string]string{"start": script, "torpor.toml": config, "lib/note": last} {
		rig.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755))
	}
	return dir
}

// configure leaves an app with two good builds, one in the failure book, and variables.
func configure(t *testing.T, n *rig.Node) (token string) {
	t.Helper()
	n.Run("account", "create", "acme")
	n.Run("deploy", build(t, "exec ledgerapp"), "--host", asleep)
	n.Run("env", "set", "PLAN=free", "--app", app)
	n.Run("env", "set", "PASSWORD="+secret, "--secret", "--app", app)
	for _, host := range []string{evicted, killed, pinned, stopped, fenced, unused, deleted} {
		n.Run("host", "create", host, "--app", app)
	}
	n.Run("env", "set", "PLAN=paid", "--host", evicted)
	n.Run("host", "set", evicted, "--label", "plan=paid", "--idle", "1h", "--open-files", "512")
	n.Run("host", "wake", pinned)
	n.Run("host", "pin", pinned, n.Host(pinned).Build)
	n.Run("deploy", build(t, "exec ledgerapp -busy 5000"), "--label", "v2")
	n.Try("deploy", build(t, "exit 3")).Exits(t, 1)
	n.Run("maintenance", "set", "--enabled", "off", "--window", "sun 03:00-04:00", "--restart-budget", "7")
	n.Run("token", "create", "signup", "--role", "hosts", "--account", "acme")
	n.Run("token", "create", "billing", "--role", "customers", "--ttl", "36500d")
	return strings.TrimSpace(n.Run("token", "create", "operator", "--role", "admin"))
}

// fill gives the hosts every kind of entry, and returns a point from before the last of them.
func fill(t *testing.T, n *rig.Node) (earlier string, data map[string]string) {
	t.Helper()
	post := func(host, path, body string) { n.Post(host, path, body).Is(t, http.StatusOK) }
	for _, host := range []string{asleep, evicted, killed, pinned, stopped, fenced, deleted} {
		post(host, "/rows", "first of "+host)
		post(host, "/rows?db=deep/second.db", "first of "+host)
		for _, file := range []string{"uploads/%C3%A9+1.txt", "gone", "holes", "~/note", savedPath + "/note"} {
			post(host, "/file?path="+file, file+" of "+host)
		}
		for _, change := range []string{"mkdir?path=empty", "symlink?path=link&to=uploads", "chmod?path=uploads&to=750", "truncate?path=holes&to=600000"} {
			post(host, "/fs/"+change, "")
		}
	}
	data, earlier = dataOf(t, n, asleep), n.Host(asleep).Replication.Point
	for _, host := range []string{asleep, evicted} {
		// Enough rounds that the stop compacts them into a base.
		for i := range 32 {
			post(host, "/rows", fmt.Sprint("row ", i))
		}
		n.Run("host", "sleep", host)
		awaitFile(t, "a base of "+host, n.Data, "hosts", n.Host(host).Incarnation, "tidied.json")
		post(host, "/fs/remove?path=gone", "")
	}
	// The archive keeps neither links nor attributes, so only a host with no local folder has them.
	post(evicted, "/fs/link?path=holes&to=uploads/second-name", "")
	post(evicted, "/fs/setxattr?path=holes&to=user.kind=sparse", "")
	// This epoch's points need the pieces of the one before it.
	n.Run("host", "evict", evicted)
	post(evicted, "/rows", "in a second epoch")
	return earlier, data
}

// leave puts each host in the state that it is named for.
func leave(t *testing.T, n *rig.Node) {
	t.Helper()
	n.Run("host", "alias", "add", asleep, alias)
	n.Run("host", "evict", evicted)
	n.Run("host", "stop", stopped)
	n.Run("host", "fence", fenced, "--generation", "5", "--owner", "backup")
	n.Run("host", "delete", deleted, "--yes")
	n.Post(killed, "/rows", "acknowledged just before the kill").Is(t, http.StatusOK)
}

// reboot marks the records as another kernel's, as they are on any machine that opens the archive.
func reboot(t *testing.T, n *rig.Node) {
	t.Helper()
	folders, err := filepath.Glob(filepath.Join(n.Data, "hosts", "*", "record"))
	rig.Must(t, err)
	for _, file := range folders {
		dir := hostdir.Dir(filepath.Dir(file))
		record, err := dir.Read()
		rig.Must(t, err)
		record.Boot = "an earlier boot"
		rig.Must(t, dir.Write(&record))
	}
}

func certificateOf(t *testing.T, n *rig.Node, host string) []byte {
	t.Helper()
	// The handshake proves that the edge has the key. The caller compares the certificate.
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: rig.Timeout}, "tcp", n.SecureEdge(), &tls.Config{ServerName: host, InsecureSkipVerify: true})
	rig.Must(t, err)
	defer func() { _ = conn.Close() }()
	return conn.ConnectionState().PeerCertificates[0].Raw
}

func dataOf(t *testing.T, n *rig.Node, host string) map[string]string {
	t.Helper()
	data := map[string]string{}
	// The tree leaves out open databases, so it comes last.
	for _, path := range []string{"/rows", "/rows?db=deep/second.db", "/file?path=started-with", "/file?path=~/note", "/file?path=" + savedPath + "/note", "/tree"} {
		data[path] = n.Get(host, path).Is(t, http.StatusOK).Body
	}
	rig.Contains(t, data["/file?path=started-with"], secret)
	return data
}
