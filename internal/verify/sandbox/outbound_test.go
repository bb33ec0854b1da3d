//go:build full

package sandbox

import (
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	"torpor/internal/machine/egress"
	"torpor/internal/verify/rig"
)

// The lab is two network namespaces with no way out: the node's machine, and the world.
const (
	machine          = "198.51.100.1"
	world, worldIPv6 = "198.51.100.7", "2001:db8::7"
	localResolver    = "127.0.0.53"
)

func run(t *testing.T, command string) string {
	t.Helper()
	words := strings.Fields(command)
	return rig.Exec(os.Environ(), words[0], words[1:]...).Exits(t, 0).Stdout
}

func TestAHostReachesTheWorldButNotItsNode(t *testing.T) {
	rig.NeedRoot(t, "it makes network namespaces")
	programs := filepath.SplitList(os.Getenv("LAB_PROGRAMS"))
	if len(programs) == 0 {
		// A namespace belongs to a thread, so the test runs again as a process that is wholly in the lab.
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v", "-test.timeout=5m")
		cmd.Env = append(os.Environ(), "LAB_PROGRAMS="+rig.Torpor(t)+":"+probeApp(t))
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
		out, err := cmd.CombinedOutput()
		if err != nil || strings.Count(string(out), "--- PASS") != 3 {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	useResolver, port := buildLab(t)
	before := machineState(t)
	for name, unprivileged := range map[string]bool{"as root": false, "unprivileged": true} {
		t.Run(name, func(t *testing.T) {
			n := rig.Start(t, rig.Options{
				Binary: programs[0], Unprivileged: unprivileged, Flags: []string{"--listen", "0.0.0.0:80", "--api", "0.0.0.0:7070", "--cluster", machine + ":7071"},
			})
			n.Edge, n.API = "127.0.0.1:80", "127.0.0.1:7070"
			n.Deploy(rig.App{Program: programs[1]}, ada)
			// This neighbour shares the machine's network, and listens on all of its addresses.
			n.Deploy(rig.App{Name: "other", Program: programs[1], Args: []string{"-address=:4444"}, Config: []string{"port = 4444", `network.mode = "host"`}}, bob)

			for _, resolver := range []string{world, localResolver} {
				useResolver(resolver)
				n.Run("host", "sleep", ada)
				rig.Equal(t, "the name, asked of "+resolver, n.Get(ada, "/resolve?name=echo.test.").Is(t, http.StatusOK).Body, "["+world+"]")
			}
			for range egress.DefaultPerHost {
				n.Get(ada, "/resolve?name=echo.test.").Is(t, http.StatusOK)
			}
			for _, server := range []string{"echo.test.", worldIPv6} {
				echo(n, ada, "tcp", net.JoinHostPort(server, port), 20<<20).Is(t, http.StatusOK)
				echo(n, ada, "udp", net.JoinHostPort(server, port), 1200).Is(t, http.StatusOK)
			}
			echo(n, ada, "tcp", machine+":"+serveEcho(t, machine+":0"), 10).Is(t, http.StatusOK)
			refused(t, echo(n, ada, "tcp", world+":1", 0), "connection refused")
			for _, closed := range []string{"80", "7070", "7071", "4444"} {
				echo(n, bob, "tcp", machine+":"+closed, 0).Is(t, http.StatusOK)
				refused(t, echo(n, ada, "tcp", machine+":"+closed, 0), "connection refused")
			}
			rig.Contains(t, n.Run("logs", ada), "refused a connection to "+machine+":7070")
			rig.Equal(t, "the machine's network while hosts run", machineState(t), before)
		})
	}
	rig.Equal(t, "the machine's network afterwards", machineState(t), before)
}

// buildLab returns a function that sets the machine's name server, and the port on which the world echoes.
func buildLab(t *testing.T) (useResolver func(string), port string) {
	run(t, "ip link set lo up")
	rig.Must(t, os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("80"), 0))
	// Without link-local addresses, no route comes or goes by itself.
	rig.Must(t, os.WriteFile("/proc/sys/net/ipv6/conf/default/addr_gen_mode", []byte("1"), 0))
	lab, err := os.Open("/proc/thread-self/ns/net")
	rig.Must(t, err)
	defer func() { _ = lab.Close() }()
	func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer func() { rig.Must(t, unix.Setns(int(lab.Fd()), unix.CLONE_NEWNET)) }()
		rig.Must(t, unix.Unshare(unix.CLONE_NEWNET))
		run(t, fmt.Sprintf("ip link add eth0 type veth peer name uplink netns /proc/%d/fd/%d", os.Getpid(), lab.Fd()))
		run(t, "ip address add "+world+"/24 dev eth0")
		run(t, "ip address add "+worldIPv6+"/64 dev eth0 nodad")
		run(t, "ip link set eth0 up")
		run(t, "ip link set lo up")
		port = serveEcho(t, ":0")
		serveDatagrams(t, ":"+port)
		serveNames(t, world)
	}()
	run(t, "ip address add "+machine+"/24 dev uplink")
	run(t, "ip address add 2001:db8::1/64 dev uplink nodad")
	run(t, "ip link set uplink up")
	rig.Await(t, "the link", func() bool { return strings.Contains(run(t, "ip link show uplink"), "state UP") })
	serveNames(t, localResolver)

	config := filepath.Join(rig.Dir(t), "resolv.conf")
	useResolver = func(address string) { rig.Must(t, os.WriteFile(config, []byte("nameserver "+address+"\n"), 0o644)) }
	useResolver(world)
	rig.Must(t, unix.Mount(config, "/etc/resolv.conf", "", unix.MS_BIND, ""))
	return useResolver, port
}

func serveDatagrams(t *testing.T, address string) {
	conn, err := net.ListenPacket("udp", address)
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for buffer := make([]byte, 1<<16); ; {
			n, from, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(buffer[:n], from)
		}
	}()
}

func serveNames(t *testing.T, address string) {
	conn, err := net.ListenPacket("udp", address+":53")
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		_ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
			answer := new(dns.Msg).SetReply(question)
			answer.RecursionAvailable = true
			if q := question.Question[0]; q.Name == "echo.test." && q.Qtype == dns.TypeA {
				answer.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.ParseIP(world)}}
			}
			_ = w.WriteMsg(answer)
		}))
	}()
}

// machineState is the firewall, the links, the routes and the network's sysctls.
func machineState(t *testing.T) string {
	var state strings.Builder
	for _, command := range []string{"nft list ruleset", "ip link", "ip -4 route show table all", "ip -6 route show table all", "ip rule"} {
		state.WriteString(run(t, command))
	}
	rig.Must(t, filepath.WalkDir("/proc/sys/net", func(path string, entry fs.DirEntry, err error) error {
		if info, statErr := os.Stat(path); statErr == nil && !entry.IsDir() && info.Mode()&0o200 != 0 {
			value, _ := os.ReadFile(path) // some can only be written
			fmt.Fprintf(&state, "%s=%s", path, value)
		}
		return err
	}))
	return state.String()
}
