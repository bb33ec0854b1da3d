package sandbox

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/machine/sandbox"
	"torpor/internal/verify/rig"
)

const operators = "the operator's"

// account is the folders of an unprivileged node's user, with the node's own in its home.
type account struct {
	*rig.Node
	dir, home string
	landlock  bool
}

// withEachSandbox runs test on an unprivileged node with namespaces, and on one with Landlock.
func withEachSandbox(t *testing.T, test func(*testing.T, account)) {
	t.Parallel()
	for _, kind := range []string{"namespaces", "landlock"} {
		t.Run(kind, func(t *testing.T) {
			dir := rig.Visible(t)
			a := account{dir: dir, home: dir + "/home", landlock: kind == "landlock"}
			for _, folder := range []string{a.home, dir + "/runtime", dir + "/logs"} {
				rig.Must(t, os.Mkdir(folder, 0o700))
				rig.GiveToNode(t, folder)
			}
			path := strings.TrimPrefix(rig.Env("")[0], "PATH=")
			for _, folder := range []string{"", "/.local/bin", "/.cargo/bin", "/.manager/current/bin"} {
				path += ":" + a.home + folder
			}
			a.Node = rig.Prepare(t, rig.Options{
				Unprivileged: true, Data: a.home + "/node", Flags: []string{"--access-log", dir + "/logs/access"},
				Env: []string{"HOME=" + a.home, "XDG_RUNTIME_DIR=" + dir + "/runtime", "PATH=" + path},
			})
			if a.landlock {
				a.Failpoint("no-namespaces", "node")
			}
			a.Restart()
			if sandboxOf(t, a.Node) != kind {
				t.Skip("this kernel gives an ordinary user no ", kind)
			}
			test(t, a)
		})
	}
}

func put(t *testing.T, path, text string) {
	t.Helper()
	rig.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	rig.Must(t, os.WriteFile(path, []byte(text), 0o644))
}

// install makes an interpreter that prints its library, which it finds from its own real path.
func install(t *testing.T, prefix, name string) {
	t.Helper()
	put(t, prefix+"/lib/"+name, name+" runs")
	rig.Must(t, os.MkdirAll(prefix+"/bin", 0o755))
	rig.Must(t, rig.WriteProgram(prefix+"/bin/"+name, []byte("#!/bin/sh\n"+`cat "$(dirname "$(readlink -f "$0")")/../lib/`+name+`"`)))
}

func TestAHostRunsTheProgramsInItsUsersHomeAndReadsNothingElseThere(t *testing.T) {
	withEachSandbox(t, func(t *testing.T, a account) {
		install(t, a.home+"/.local", "plain")
		install(t, a.home+"/.manager/v1", "managed")
		rig.Must(t, os.Symlink("v1", a.home+"/.manager/current"))
		put(t, a.home+"/.cargo/bin/tool", "")
		private := []string{".netrc", ".config/gh/hosts.yml", ".local/state/torpor/admin.token", ".local/share/keyrings/login", ".cargo/credentials.toml"}
		for _, file := range private {
			put(t, a.home+"/"+file, operators)
		}
		a.Deploy(app(t, nil), ada)
		for _, file := range append(private, "node/admin.token") {
			read(a.Node, ada, a.home+"/"+file).Is(t, http.StatusForbidden)
		}
		write(a.Node, ada, a.home+"/.local/bin/new", "x").Is(t, http.StatusForbidden)
		write(a.Node, ada, "$HOME/own", "x").Is(t, http.StatusOK)

		// A program that is installed while the node runs is there from the next wake.
		install(t, a.home+"/.local/share/tools/v2", "linked")
		rig.Must(t, os.Symlink("../share/tools/v2/bin/linked", a.home+"/.local/bin/linked"))
		install(t, a.home+"/elsewhere", "unlisted")
		a.Run("host", "restart", ada)
		for _, name := range []string{"plain", "managed", "linked"} {
			rig.Contains(t, a.Run("exec", ada, "--", name), name+" runs")
		}
		unlisted := a.Try("exec", ada, "--", a.home+"/elsewhere/bin/unlisted")
		rig.Contains(t, unlisted.Stderr, "on the node's PATH")

		if !a.landlock {
			a.Deploy(app(t, []string{`data.paths = ["` + a.home + `/.config"]`}), ada)
			read(a.Node, ada, a.home+"/.config/gh/hosts.yml").Is(t, http.StatusForbidden)
			write(a.Node, ada, a.home+"/.config/own", "x").Is(t, http.StatusOK)
		}
	})
}

func TestAHostReachesNoSocketInItsUsersRuntimeFolder(t *testing.T) {
	withEachSandbox(t, func(t *testing.T, a account) {
		if a.landlock && !sandbox.LandlockGuardsSockets() {
			rig.Contains(t, a.Log(), "does not guard Unix sockets")
			return
		}
		agent, database := a.dir+"/runtime/agent", a.dir+"/database"
		for _, path := range []string{agent, database} {
			listener, err := net.Listen("unix", path)
			rig.Must(t, err)
			t.Cleanup(func() { _ = listener.Close() })
			rig.Must(t, os.Chmod(path, 0o777))
		}
		a.Deploy(app(t, nil), ada)
		echo(a.Node, ada, "unix", database, 0).Is(t, http.StatusOK)
		echo(a.Node, ada, "unix", agent, 0).Is(t, http.StatusForbidden)
	})
}

func TestAHostCannotReadTheAccessLogEvenAfterARotation(t *testing.T) {
	withEachSandbox(t, func(t *testing.T, a account) {
		log := a.dir + "/logs/access"
		put(t, log+".2.gz", operators)
		put(t, log+"ories", "another file")
		a.Deploy(app(t, nil), ada)
		read(a.Node, ada, log).Is(t, http.StatusForbidden)
		rig.Must(t, os.Rename(log, log+".1"))
		rig.Await(t, "a new log", func() bool {
			a.Get(ada, "/")
			_, err := os.Stat(log)
			return err == nil
		})
		for _, path := range []string{log, log + ".1", log + ".2.gz"} {
			read(a.Node, ada, path).Is(t, http.StatusForbidden)
		}
		rig.Equal(t, "a file beside the log", read(a.Node, ada, log+"ories").Body, "another file")
	})
}
