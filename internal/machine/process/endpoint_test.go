package process

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"testing"

	"torpor/internal/machine/places"
)

func expectHello(t *testing.T, e *Endpoint) {
	t.Helper()
	eventually(t, "the app answers", func() bool {
		conn, err := e.Dial(bounded(t))
		if errors.Is(err, syscall.ECONNREFUSED) {
			return false
		} else if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = conn.Close() }()
		deadline, _ := bounded(t).Deadline()
		check(conn.SetDeadline(deadline))
		return string(must(io.ReadAll(conn))) == "hello"
	})
}

func TestDialReachesTheAppInEveryListenMode(t *testing.T) {
	eachMode(t, func(t *testing.T, opts Options) {
		r := open(t, opts)
		for _, lookup := range []listenerLookup{r.listeners, listenerFromProc} {
			r.listeners = lookup
			for _, shared := range []bool{false, true} {
				s := spec(r, 1)
				s.Config.Network.Shared = shared
				tree := must(r.NewTree(s))
				e := must(tree.Listen("tcp"))
				shell(t, tree, fmt.Sprintf("ROLE=server setsid ./app tcp 127.0.0.1:%d &", e.Port()))
				expectHello(t, e)
				if got := fmt.Sprint(tree.Listening()); got != fmt.Sprintf("[127.0.0.1:%d]", e.Port()) {
					t.Errorf("listening on %s", got)
				}
				must(tree.Stop(bounded(t), 0))
			}
		}
		tree := must(r.NewTree(spec(r, 2)))
		e := must(tree.Listen("unix"))
		shell(t, tree, "ROLE=server ./app unix $SOCKET &")
		expectHello(t, e)

		for i, extra := range []string{"PLAIN=1", "odd.name=1"} {
			tree := must(r.NewTree(spec(r, uint64(3+i))))
			e := must(tree.Listen("inherit"))
			must(tree.Start(Command{Args: []string{"./app"}, Env: []string{"ROLE=server", extra}, Inherit: e}))
			expectHello(t, e)
			must(tree.Stop(bounded(t), 0))
			if _, err := e.Dial(bounded(t)); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("after the stop: %v", err)
			}
		}
	})
}

func TestDialRefusesAForeignListener(t *testing.T) {
	eachMode(t, func(t *testing.T, opts Options) {
		r := open(t, opts)
		expectForeign := func(e *Endpoint) {
			t.Helper()
			if _, err := e.Dial(bounded(t)); !errors.Is(err, ErrForeignListener) {
				t.Errorf("got %v", err)
			}
		}
		shared := spec(r, 1)
		shared.Config.Network.Shared = true
		tree := must(r.NewTree(shared))
		e := must(tree.Listen("tcp"))
		addr := fmt.Sprint("127.0.0.1:", e.Port())
		p, _ := shell(t, tree, "ROLE=server exec ./app tcp "+addr)
		expectHello(t, e)
		check(p.Kill())
		<-p.Done()
		l := must(net.Listen("tcp", addr))
		expectForeign(e)
		check(l.Close())

		tree = must(r.NewTree(spec(r, 2)))
		e = must(tree.Listen("unix"))
		dir := must(os.Open(tree.spec.Run()))
		path := fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), places.SocketName)
		l = must(net.Listen("unix", path))
		expectForeign(e)
		check(errors.Join(l.Close(), os.Symlink("elsewhere", path), dir.Close()))
		expectForeign(e)
	})
}
