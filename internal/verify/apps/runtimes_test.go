//go:build full

package apps

import (
	"testing"

	"torpor/internal/verify/rig"
)

func TestNodeAndJavaKnowTheHostsUserAndHome(t *testing.T) {
	const host = "user.localhost"
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		n.Deploy(rig.App{}, host)
		home := n.Info(host).Env["HOME"]
		rig.Equal(t, "Node's home", n.Run("exec", host, "--", "node", "-p", "os.userInfo().homedir"), home+"\n")
		rig.Contains(t, n.Try("exec", host, "--", "java", "-XshowSettings:properties", "-version").Exits(t, 0).Text(), "user.home = "+home+"\n")
	})
}
