package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

func rewriteConfig(t *testing.T, dir string, change func(string) string) string {
	t.Helper()
	path := filepath.Join(dir, "torpor.toml")
	text, err := os.ReadFile(path)
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(path, []byte(change(string(text))), 0o644))
	return dir
}

func TestABadDeploySaysWhyAndChangesNothing(t *testing.T) {
	n := start(t)
	running := func(program string) string {
		dir := n.Folder(rig.App{})
		rig.Must(t, os.WriteFile(filepath.Join(dir, "plain"), []byte("#!/bin/sh\n"), 0o644))
		return rewriteConfig(t, dir, func(text string) string { return strings.Replace(text, "./app", program, 1) })
	}
	configured := func(lines ...string) string { return n.Folder(rig.App{Config: lines}) }
	silent := rig.App{Args: []string{"-listen=never", "-say=waiting for godot"}, Config: []string{`start_timeout = "2s"`}}

	for _, bad := range []struct {
		name, dir, host string
		says            []string
	}{
		{"an unknown key", configured("", `helth = "/"`), ada, []string{"torpor.toml", "line 4", "helth", "health"}},
		{"a wrong value", configured("", `idle = "soon"`), ada, []string{"torpor.toml", "line 4", "idle", "soon"}},
		{"broken syntax", configured("", `idle = "5m`), ada, []string{"torpor.toml", "line 4"}},
		{"no torpor.toml", rig.Dir(t), ada, []string{"torpor.toml"}},
		{"no folder", filepath.Join(rig.Dir(t), "absent"), ada, []string{"absent"}},
		{"a missing program", running("./absent"), ada, []string{"absent"}},
		{"a program that is not on the path", running("no-such-program"), ada, []string{"no-such-program"}},
		{"a program that is not executable", running("./plain"), ada, []string{"plain", "executable"}},
		{"an app that fails", n.Folder(rig.App{Args: []string{"-exit=3", "-say=last words"}}), ada, []string{"status 3", "last words"}},
		{"an app that exits 0", n.Folder(rig.App{Args: []string{"-exit=0", "-say=last words"}}), ada, []string{"status 0", "last words"}},
		{"an app that never listens", n.Folder(silent), ada, []string{"waiting for godot", "PORT"}},
		{"a bad hostname", configured(), "not a host", []string{"not a host"}},
	} {
		t.Log(bad.name)
		message := n.Try("deploy", bad.dir, "--host", bad.host).Exits(t, 1).Stderr
		rig.Contains(t, strings.Replace(message, "torpor.toml:4", "torpor.toml line 4", 1), bad.says...)
		rig.Equal(t, "apps and hosts", inventory(n), "")
		hasNoProcess(t, n, ada)
	}
	n.Deploy(rig.App{}, ada)
}

func TestBadNamesAndUsageAreRefusedAndChangeNothing(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	for _, name := range []string{"two words", "a..b", "a/b", "../up", "dash-.localhost", "http://a.localhost", strings.Repeat("a", 64) + ".localhost"} {
		n.Refuses("invalid", "host", "create", name, "--app", "app")
	}
	rig.Contains(t, n.Refuses("not-found", "host", "create", bob, "--app", "absent"), "absent")
	rig.Contains(t, n.Refuses("not-found", "host", "wake", bob), bob)
	n.Call(http.MethodPost, "/v1/hosts", `{"name":`).Is(t, http.StatusBadRequest)
	for _, usage := range [][]string{{"host", "create"}, {"host", "nap", ada}, {"host", "list", "--nope"}, {"deploy", "a", "b"}} {
		n.Try(usage...).Exits(t, 2)
	}
	rig.Equal(t, "apps and hosts", inventory(n), "app "+ada)
}

func TestAConfigWithCRLFAndAByteOrderMarkJustWorks(t *testing.T) {
	n := start(t)
	dir := rewriteConfig(t, n.Folder(rig.App{Env: []string{`GREETING = "hello"`}}), func(text string) string {
		return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
	})
	n.Run("deploy", dir, "--host", ada)
	rig.Equal(t, "GREETING", n.Info(ada).Env["GREETING"], "hello")
}

func TestASecondDaemonIsRefusedATakenPortOrFolderAndDisturbsNothing(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	life := n.Info(ada).Life
	serve := func(data, edge, api string) string {
		return rig.Exec(rig.Env(rig.Dir(t)), rig.Torpor(t), "serve", "--data", data, "--listen", edge, "--api", api, "--cluster", "127.0.0.1:0").Exits(t, 1).Stderr
	}
	const free = "127.0.0.1:0"
	rig.Contains(t, serve(rig.Dir(t), n.Edge, free), n.Edge, "in use", "--listen")
	rig.Contains(t, serve(rig.Dir(t), free, n.API), n.API, "in use", "--api")
	rig.Contains(t, serve(n.Data, free, free), n.Data, "in use")

	rig.Equal(t, "the app's process", n.Info(ada).Life, life)
	rig.Equal(t, "apps and hosts", inventory(n), "app "+ada)
}
