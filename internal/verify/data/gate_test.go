package data

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// shortSave bounds how long a test waits for a refusal, and is still far above an honest round.
const shortSave = "--max-save-wait=2s"

// channel opens a way to have the app add a row, and to hear that it has.
type channel func(s site) (write func(row string) (acknowledged bool))

var channels = map[string]channel{
	"a response": func(s site) func(string) bool {
		return func(row string) bool {
			reply := s.n.Post(s.name, "/rows", row)
			if !acknowledged(reply) {
				reply.Is(s.t, http.StatusServiceUnavailable)
			}
			return acknowledged(reply)
		}
	},
	"an event stream": func(s site) func(string) bool {
		stream := s.n.Stream(s.n.Request(http.MethodGet, s.name, "/events", ""))
		s.t.Cleanup(func() { _ = stream.Close() })
		lines := bufio.NewScanner(stream)
		return func(row string) bool {
			s.n.Post(s.name, "/events", row) // its reply races with the write, and promises nothing
			for lines.Scan() {
				if lines.Text() == "data: "+row {
					return true
				}
			}
			wasCut(s.t, lines.Err())
			return false
		}
	},
	"a WebSocket": func(s site) func(string) bool {
		ctx, cancel := context.WithTimeout(s.t.Context(), rig.Timeout)
		s.t.Cleanup(cancel)
		conn, _, err := websocket.Dial(ctx, "ws://"+s.n.Edge+"/socket", &websocket.DialOptions{Host: s.name})
		rig.Must(s.t, err)
		s.t.Cleanup(func() { _ = conn.CloseNow() })
		return func(row string) bool {
			err = conn.Write(ctx, websocket.MessageText, []byte(row))
			if err == nil {
				_, _, err = conn.Read(ctx)
			}
			if err != nil {
				wasCut(s.t, err)
			}
			return err == nil
		}
	},
}

// wasCut tells a stream that the node broke off from one that ended as if all
// were well, or that hung.
func wasCut(t *testing.T, err error) {
	t.Helper()
	if err == nil || strings.Contains(err.Error(), context.DeadlineExceeded.Error()) {
		t.Fatalf("the stream ended with %v, want it cut", err)
	}
}

func onEachChannel(t *testing.T, test func(t *testing.T, open channel)) {
	t.Parallel()
	for name, open := range channels {
		t.Run(name, func(t *testing.T) { test(t, open) })
	}
}

func TestWhatAChannelAcknowledgedSurvivesTheDisk(t *testing.T) {
	onEachChannel(t, func(t *testing.T, open channel) {
		s := deploy(t, start(t), ledger(t))
		write := open(s)
		rows := []string{"one", "two", "three"}
		for _, row := range rows {
			rig.Equal(t, row+" is acknowledged", write(row), true)
		}
		s.loseDisk()
		s.hasRows(mainDB, rows...)
	})
}

func TestNothingIsAcknowledgedOnceAFenceMarkerIsInTheStore(t *testing.T) {
	onEachChannel(t, func(t *testing.T, open channel) {
		n := start(t)
		s := deploy(t, n, ledger(t))
		write := open(s)
		rig.Equal(t, "the first write is acknowledged", write("before"), true)

		node := rig.Decode[wire.Node](t, n.Call(http.MethodGet, "/v1/node", "").Is(t, http.StatusOK).Body)
		folders, err := filepath.Glob(filepath.Join(n.Data, "store", "enrollments", "*", fmt.Sprint(node.Enrollment)))
		rig.Must(t, err)
		rig.Equal(t, "folders of the enrollment", len(folders), 1)
		marker := filepath.Join(folders[0], "fenced")
		rig.Must(t, os.WriteFile(marker, nil, 0o644))
		rig.Equal(t, "a write after the marker is acknowledged", write("after"), false)
		rig.Await(t, "the app to be stopped", func() bool { return len(n.Processes(ada)) == 0 })
		later := n.Post(ada, "/rows", "later").Is(t, http.StatusServiceUnavailable)
		rig.Equal(t, "the reason", later.Header.Get("Torpor-Reason"), "node-fenced")

		// A fenced node cannot stop cleanly, and the rig demands that it does.
		s.crash()
		rig.Must(t, os.Remove(marker))
		n.Restart()
		rig.Equal(t, "the first row", s.rows(mainDB)[0], "before")
	})
}

// A theft takes the store's directory away from a running node.
type theft func(t *testing.T) (dir string, take, giveBack func())

func renaming(replace func(t *testing.T, dir, original string)) theft {
	return func(t *testing.T) (string, func(), func()) {
		dir := filepath.Join(rig.Dir(t), "store")
		rig.Must(t, os.Mkdir(dir, 0o755))
		take := func() {
			rig.Must(t, os.Rename(dir, dir+".old"))
			replace(t, dir, dir+".old")
		}
		return dir, take, func() {
			rig.Must(t, os.RemoveAll(dir))
			rig.Must(t, os.Rename(dir+".old", dir))
		}
	}
}

var thefts = map[string]theft{
	"renamed": renaming(func(*testing.T, string, string) {}),
	"replaced by an empty one": renaming(func(t *testing.T, dir, _ string) {
		rig.Must(t, os.Mkdir(dir, 0o755))
	}),
	"replaced by a copy": renaming(func(t *testing.T, dir, original string) {
		rig.Must(t, os.CopyFS(dir, os.DirFS(original)))
	}),
	"unmounted": func(t *testing.T) (string, func(), func()) {
		disk, dir := rig.Dir(t), rig.Dir(t)
		unmount := mount(t, disk, dir, "", syscall.MS_BIND, "")
		// The second mount must outlast the node, whose clean-up is registered after this one.
		t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) }) // a test that fails early leaves none
		return dir, unmount, func() { rig.Must(t, syscall.Mount(disk, dir, "", syscall.MS_BIND, "")) }
	},
}

func TestNothingIsAcknowledgedWhileTheStoresDirectoryIsGone(t *testing.T) {
	t.Parallel()
	for name, prepare := range thefts {
		t.Run(name, func(t *testing.T) {
			dir, take, giveBack := prepare(t)
			n := start(t, shortSave, "--store", "file://"+dir)
			first := deploy(t, n, ledger(t))
			// Each channel has a host of its own, so that none is refused for another's write.
			writers := map[site]func(string) bool{}
			for _, open := range channels {
				s := first.sibling(fmt.Sprintf("c%d.localhost", len(writers)))
				writers[s] = open(s)
				rig.Equal(t, "the first write is acknowledged", writers[s]("before"), true)
			}

			take()
			inItsPlace := len(files(t, dir))
			for s, write := range writers {
				rig.Equal(t, "a write to "+s.name+" is acknowledged", write("during"), false)
			}
			rig.Equal(t, "files where the store was", len(files(t, dir)), inItsPlace)

			giveBack()
			for s := range writers {
				s.awaitServing()
				s.add(mainDB, "after")
				s.loseDisk()
				rows := strings.Replace(strings.Join(s.rows(mainDB), " "), "during ", "", 1) // its outcome is unknown
				rig.Equal(t, "the rows", rows, "before after")
			}
		})
	}
}

func TestANodeRefusesToStartOnAnotherStoreOrNone(t *testing.T) {
	n := start(t)
	s := deploy(t, n, ledger(t))
	s.add(mainDB, "kept")
	n.Shutdown()
	foreign := rig.Start(t, rig.Options{})
	foreign.Shutdown()

	empty := rig.Dir(t)
	for dir, cause := range map[string]string{
		empty:                                "not this cluster's",
		filepath.Join(empty, "absent"):       "does not exist",
		filepath.Join(foreign.Data, "store"): "not this cluster's",
	} {
		refusal := n.Try("serve", "--data", n.Data, "--listen", n.Edge, "--api", n.API, "--cluster", n.Peers, "--store", "file://"+dir).Exits(t, 1)
		rig.Contains(t, refusal.Text(), cause)
	}
	left, err := os.ReadDir(empty)
	rig.Must(t, err)
	rig.Equal(t, "entries made in the empty directory", len(left), 0)
	n.Restart()
	s.hasRows(mainDB, "kept")
}
