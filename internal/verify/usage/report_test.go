package usage

import (
	"encoding/csv"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func sizeOf(t *testing.T, dir string) (total int64) {
	rig.Must(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			total += info.Size()
		}
		return err
	}))
	return total
}

func TestFilesAndOpenStreamsCountAndRefusalsDoNot(t *testing.T) {
	t.Parallel()
	const small, large = 100, 3 << 20
	n := rig.Start(t, rig.Options{})
	folder := n.Folder(rig.App{Config: []string{`static = { "/assets" = "public" }`}})
	rig.Must(t, os.Mkdir(filepath.Join(folder, "public"), 0o755))
	rig.Must(t, os.WriteFile(filepath.Join(folder, "public", "small"), make([]byte, small), 0o644))
	rig.Must(t, os.WriteFile(filepath.Join(folder, "public", "large"), make([]byte, large), 0o644))
	n.Run("deploy", folder)
	n.Run("host", "create", ada, "--app", "app")
	n.Call(http.MethodPut, "/v1/hosts/"+ada+"/aliases/"+bob, "").Is(t, http.StatusOK)
	rig.Equal(t, "the usage of a new host", usageOf(n, ada).Usage, wire.Usage{})

	n.Get(ada, "/assets/small").Is(t, http.StatusOK)
	n.Get(bob, "/assets/large").Is(t, http.StatusOK)
	awaitUsage(t, n, bob, "the files to count", func(u wire.Usage) bool { return u == wire.Usage{Requests: 2, BytesOut: small + large} })

	conn, _, err := websocket.Dial(t.Context(), "ws://"+n.Edge+"/socket", &websocket.DialOptions{Host: ada}) //nolint:bodyclose // the connection owns it
	rig.Must(t, err)
	rig.Must(t, conn.Write(t.Context(), websocket.MessageBinary, make([]byte, 10_000)))
	_, _, err = conn.Read(t.Context())
	rig.Must(t, err)
	// A client's frame of this size has a header of 8 bytes.
	awaitUsage(t, n, ada, "the open socket to count", func(u wire.Usage) bool { return u.BytesIn == 10_008 && u.BytesOut > small+large+10_000 })
	rig.Must(t, conn.CloseNow())

	n.Run("host", "stop", ada)
	n.Get(ada, "/").Refused(t, "stopped")
	rig.Equal(t, "requests", usageOf(n, ada).Requests, 3)
}

func TestADeletedHostIsBilledAndItsSuccessorsSeeNothingOfIt(t *testing.T) {
	t.Parallel()
	c := rig.Found(t, hurried(t), "c1", "control,worker,edge")
	n := c.Nodes[0]
	signUp := func(host string) (incarnation, token string) {
		n.Run("account", "create", "acme")
		n.Run("deploy", n.Folder(rig.App{Name: "acme/app"}))
		body := `{"name": "` + host + `", "app": "acme/app", "labels": {"plan": "=1+1"}}`
		created := rig.Decode[wire.Host](t, n.Call(http.MethodPost, "/v1/hosts", body).Is(t, http.StatusCreated).Body)
		return created.Incarnation, strings.TrimSpace(n.Run("token", "create", "--role", "customers", "--account", "acme"))
	}
	as := func(token, path string) rig.Reply {
		req := n.APIRequest(http.MethodGet, path, "")
		req.Header.Set("Authorization", "Bearer "+token)
		return n.Do(req)
	}
	first, token := signUp(ada)
	n.Deploy(rig.App{}, bob)
	addRow(t, n, ada)
	n.Post(ada, "/file?path="+url.QueryEscape(n.Info(ada).Env["DATA_DIR"]+"/file"), strings.Repeat("x", 5e6)).Is(t, http.StatusOK)
	n.Run("host", "sleep", ada)

	// Reports leave a sleeper asleep.
	stored := sizeOf(t, filepath.Join(strings.TrimPrefix(c.Store, "file://"), "hosts", first))
	awaitUsage(t, n, ada, "the stored bytes", func(u wire.Usage) bool { return u.StoredBytes == stored })
	asleep := usageOf(n, ada, "--step", "hour")
	between(t, "data bytes", float64(asleep.DataBytes), 5e6, 5.1e6)
	var requests int64
	for _, step := range asleep.Steps {
		requests += step.Requests
	}
	rig.Equal(t, "the requests of all steps", requests, 3)
	rig.Equal(t, "all hosts", namesIn(report(n)), ada+" "+bob)
	rig.Equal(t, "by label", namesIn(report(n, "--label", "plan")), ada)
	rig.Equal(t, "by app", namesIn(report(n, "--app", "app")), bob)
	rig.Equal(t, "by account", namesIn(report(n, "--account", "acme")), ada)
	rig.Equal(t, "an account's own", namesIn(rig.Decode[wire.UsageReport](t, as(token, "/v1/usage").Is(t, http.StatusOK).Body)), ada)
	as(token, "/v1/hosts/"+bob+"/usage").Is(t, http.StatusNotFound)
	as(token, "/v1/usage?account=default").Is(t, http.StatusForbidden)
	rig.Equal(t, "the state", n.Host(ada).State, "asleep")
	rig.Equal(t, "awake seconds", usageOf(n, ada).AwakeSeconds, asleep.AwakeSeconds)

	n.Run("host", "delete", ada, "--yes")
	deleted := usageOf(n, ada)
	asleep.DataBytes = 0
	rig.Equal(t, "the deleted host's usage", deleted.Usage, asleep.Usage)
	rig.Equal(t, "it is marked", deleted.DeletedAt.IsZero(), false)
	rig.Contains(t, n.Run("usage", "--from", yesterday), ada+" (deleted)")
	text := n.Run("usage", "--csv", "--account", "acme", "--from", yesterday)
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	rig.Must(t, err)
	rig.Equal(t, "its row", strings.Join(append(rows[1][:5], rows[1][9]), " "), ada+" "+first+" acme/app acme plan==1%2B1 3")
	rig.Contains(t, as(token, "/v1/usage?format=csv&from="+yesterday).Is(t, http.StatusOK).Body, ada+","+first+",acme/app,acme,plan==1%2B1,")

	addRow(t, n, bob)
	n.Run("host", "delete", bob, "--yes", "--purge")
	awaitUsage(t, n, bob, "the purge to show", func(u wire.Usage) bool { return u.Requests == 1 && u.StoredBytes == 0 })

	n.Run("app", "delete", "acme/app")
	n.Run("account", "delete", "acme")
	second, token := signUp(ada)
	rig.Equal(t, "the new host's usage", usageOf(n, ada).Usage, wire.Usage{})
	own := rig.Decode[wire.UsageReport](t, as(token, "/v1/usage?from="+yesterday).Is(t, http.StatusOK).Body)
	rig.Equal(t, "the new account's hosts", namesIn(own)+" "+own.Hosts[0].Incarnation, ada+" "+second)
	as(token, "/v1/hosts/"+ada+"/usage?incarnation="+first).Is(t, http.StatusNotFound)
	rig.Equal(t, "the first life, for the operator", usageOf(n, ada, "--incarnation", first).Requests, 3)
}

func TestUsageOutlivesAMigrationOfTheStoreAndTheRegionThatCountedIt(t *testing.T) {
	t.Parallel()
	newStore := func() string { return "file://" + filepath.Join(rig.Dir(t), "store") }
	c := rig.Found(t, rig.Options{}, "c1", "control,worker,edge")
	c1 := c.Nodes[0]
	c1.Run("region", "add", "far", "--store", newStore())
	f1 := c.Join("f1", "worker,edge", "--region", "far")
	c1.Run("deploy", c1.Folder(rig.App{}))
	c1.Run("host", "create", ada, "--app", "app", "--region", "far")
	addRow(t, f1, ada)
	awaitUsage(t, f1, ada, "its stored bytes", func(u wire.Usage) bool { return u.StoredBytes > 0 })
	c1.Run("region", "migrate", "default", "--store", newStore())
	rig.Must(t, os.RemoveAll(filepath.Join(strings.TrimPrefix(c.Store, "file://"), "usage")))
	addRow(t, f1, ada)
	f1.Shutdown()
	rig.Await(t, "the region to be given up", func() bool {
		return c1.Call(http.MethodDelete, "/v1/regions/far?abandon=true", "").Status == http.StatusNoContent
	})
	rig.Equal(t, "requests", wholeUsage(t, c1, ada).Requests, 2)
}
