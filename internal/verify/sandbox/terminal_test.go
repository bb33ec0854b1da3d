package sandbox

import (
	"testing"

	"torpor/internal/verify/rig"
)

// Each marker that a test waits for is computed, since the terminal also shows what is typed.
func TestAShellHasARealTerminalThatNoOtherHostSees(t *testing.T) {
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		n.Deploy(app(t, nil), ada, bob)
		sh := n.Shell(ada)
		rig.Equal(t, "the user's terminal is raw", sh.Raw(), true)
		sh.Type("tty; stty size; echo $TERM >/dev/tty; echo $((1+1))nd >$(tty)\r").Expect("/dev/pts/0\r\n24 80\r\nvt220\r\n2nd\r\nready> ")
		rig.Equal(t, "the other host's terminals", n.Run("exec", bob, "--", "ls", "/dev/pts"), "ptmx\n")

		sh.Type(`sh -c 'trap "stty size; exit" WINCH; echo $((2+1))rd; while :; do sleep 0.02; done'` + "\r").Expect("3rd")
		sh.Resize(50, 132)
		sh.Expect("50 132", "ready> ")

		sh.Type("sed s/in/out/\r").Type("in1\r").Expect("out1")
		sh.Type("\x1a").Expect("Stopped", "ready> ")
		sh.Type("fg\r").Type("in2\r").Expect("out2")
		sh.Type("\x03").Expect("ready> ")
		sh.Type("echo status $?\r").Expect("status 130", "ready> ")
		sh.Type("(exit 7)\r").Expect("ready> ")
		sh.Type("\x04").Exits(7)
	})
}
