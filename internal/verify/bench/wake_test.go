//go:build bench

package bench

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestWakeIsCloseToStartingTheAppDirectly(t *testing.T) {
	const host, rounds, target, tailTarget = "tiny.localhost", 300, 1.5, 3
	miss := misses(t)
	program := rig.Program(t, "./internal/verify/bench/tinyapp", "-tags=bench")
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	n.Deploy(rig.App{Program: program}, host)
	sleep := func() {
		n.Call(http.MethodPost, "/v1/hosts/"+host+"/sleep", "").Is(t, http.StatusOK)
		rig.Equal(t, "processes while asleep", len(n.Processes(host)), 0)
	}
	sleep()

	data := rig.Dir(t)
	floor := &side{name: "direct start, polled each 1 ms", measure: func() time.Duration { return startDirectly(t, program, data) }}
	wake := &side{name: "wake through torpor", measure: func() time.Duration {
		took := timeWake(t, n, host, "/", "hello")
		sleep()
		return took
	}}
	interleave(rounds, floor, wake)

	node := rig.Decode[wire.Node](t, n.Call(http.MethodGet, "/v1/node", "").Is(t, http.StatusOK).Body)
	report(fmt.Sprintf("Wake time (containment: %s, sandbox: %s, isolated: %t)", node.Containment, node.Sandbox, node.Isolated), floor, wake)
	if ratio := wake.median() / floor.median(); ratio > target {
		miss("the median wake takes %.2f times the floor; the target is %.1f", ratio, target)
	}
	if ratio := wake.quantile(0.99) / floor.quantile(0.99); ratio > tailTarget {
		miss("the 99th percentile is %.2f times the floor's; the target is %d", ratio, tailTarget)
	}
}

func startDirectly(t *testing.T, program, data string) time.Duration {
	port := freePort(t)
	req, err := http.NewRequest(http.MethodGet, "http://127.0.0.1:"+port, nil)
	rig.Must(t, err)
	cmd := exec.Command(program)
	cmd.Env = []string{"PORT=" + port, "DATA_DIR=" + data}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}

	began := time.Now()
	rig.Must(t, cmd.Start())
	defer func() {
		rig.Must(t, cmd.Process.Signal(syscall.SIGTERM))
		_ = cmd.Wait() // it reports the signal
	}()
	reply := rig.Fetch(coldClient, req)
	for reply.Err != nil && time.Since(began) < rig.Timeout {
		time.Sleep(time.Millisecond)
		reply = rig.Fetch(coldClient, req)
	}
	took := time.Since(began)
	rig.Equal(t, "the body", reply.Is(t, http.StatusOK).Body, "hello")
	return took
}

func freePort(t *testing.T) string {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	rig.Must(t, err)
	defer func() { rig.Must(t, listener.Close()) }()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}
