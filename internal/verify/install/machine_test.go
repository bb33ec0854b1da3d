//go:build full

package install

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

const bucketAddress = "10.0.0.100"

// lab is a network with no way out, so that the README's addresses and default ports are free.
// It belongs to the thread of the test that made it, and so does all that the test starts.
type lab struct {
	t   *testing.T
	hub *os.File
	// env is what every terminal starts with.
	env []string
}

func newLab(t *testing.T) *lab {
	rig.NeedRoot(t, "it makes network namespaces, and runs commands as another user")
	t.Parallel()
	runtime.LockOSThread() // never unlocked, so the thread ends with the test
	l := &lab{t: t}
	l.hub = l.unshare()
	l.ip("link add hub type bridge", "address add "+bucketAddress+"/24 dev hub", "link set hub up")
	return l
}

// unshare moves the test to a new network namespace.
func (l *lab) unshare() *os.File {
	rig.Must(l.t, unix.Unshare(unix.CLONE_NEWNET))
	network, err := os.Open("/proc/thread-self/ns/net")
	rig.Must(l.t, err)
	l.t.Cleanup(func() { _ = network.Close() })
	l.ip("link set lo up")
	return network
}

func (l *lab) enter(network *os.File) {
	rig.Must(l.t, unix.Setns(int(network.Fd()), unix.CLONE_NEWNET))
}

func (l *lab) ip(commands ...string) {
	l.t.Helper()
	for _, command := range commands {
		output(l.t, "ip", strings.Fields(command)...)
	}
}

// addBucket serves the bucket named "bucket", and gives later terminals its endpoint and keys.
func (l *lab) addBucket() {
	l.enter(l.hub)
	listener, err := net.Listen("tcp", bucketAddress+":0")
	rig.Must(l.t, err)
	server := &http.Server{Handler: storetest.S3HandlerOf(l.t, "bucket")}
	go func() { _ = server.Serve(listener) }() // it ends with Close
	l.t.Cleanup(func() { _ = server.Close() })
	l.env = append(l.env, "AWS_ENDPOINT_URL=http://"+listener.Addr().String(),
		"AWS_ACCESS_KEY_ID="+storetest.AccessKey, "AWS_SECRET_ACCESS_KEY="+storetest.SecretKey)
}

// machine has an address, a hostname, and the home folder of an unprivileged user.
type machine struct {
	*lab
	name, home string
	network    *os.File
}

// addMachine makes the machine with the address 10.0.0.number.
func (l *lab) addMachine(number int) *machine {
	m := &machine{lab: l, name: fmt.Sprint("machine", number), home: rig.Dir(l.t), network: l.unshare()}
	rig.Must(l.t, os.Chown(m.home, rig.Nobody, rig.Nobody))
	// The setting belongs to the new namespace.
	rig.Must(l.t, os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("80"), 0))
	l.ip(fmt.Sprintf("link add eth0 type veth peer name %s netns /proc/%d/fd/%d", m.name, os.Getpid(), l.hub.Fd()),
		fmt.Sprintf("address add 10.0.0.%d/24 dev eth0", number), "link set eth0 up")
	l.enter(l.hub)
	l.ip("link set " + m.name + " master hub up")
	return m
}

// visit makes the machine's network and hostname those of whatever the test starts next.
func (m *machine) visit() {
	m.enter(m.network)
	rig.Must(m.t, unix.Unshare(unix.CLONE_NEWUTS))
	rig.Must(m.t, unix.Sethostname([]byte(m.name)))
}
