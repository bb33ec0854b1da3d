package https

import (
	"slices"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestTheAPITakesTLSAndForwardsCallsAndItsOwnMachineNeedsNoSettings(t *testing.T) {
	t.Parallel()
	authority, dir := rig.NewAuthority(t), rig.Dir(t)
	c := rig.Found(t, rig.Options{}, "n1", "control,worker,edge")
	n1 := c.Node("n1")
	cert, key := authority.Issue(time.Hour, "127.0.0.1").Write(t, dir, "api")
	// It is no worker and not the leader, so it passes every call on.
	e1 := c.Join("e1", "edge", "--api", "127.0.0.1:0", "--api-tls-cert", cert, "--api-tls-key", key)
	call := func(api string, env []string, args ...string) rig.Result {
		return rig.Exec(slices.Concat(e1.ClientEnv(), []string{"TORPOR_API=" + api}, env), rig.Torpor(t), args...)
	}
	secure, trusting := "https://"+e1.API, []string{"TORPOR_CA_CERT=" + authority.File}

	call(secure, trusting, "deploy", n1.Folder(rig.App{}), "--host", ada).Exits(t, 0)
	rig.Equal(t, "exec's output", call(secure, trusting, "exec", ada, "--", "/bin/echo", "hello").Exits(t, 0).Stdout, "hello\n")
	rig.Contains(t, call(secure, nil, "--ca-cert", authority.File, "host", "list").Exits(t, 0).Stdout, ada)
	rig.Contains(t, call("http://"+e1.API, nil, "host", "list").Exits(t, 0).Stdout, ada)

	rig.Contains(t, call(secure, nil, "host", "create", bob, "--app", "app").Exits(t, 1).Stderr, "unknown authority", "--ca-cert")
	rig.Contains(t, call(secure, nil, "--ca-cert", key, "host", "list").Exits(t, 2).Stderr, key+" has no certificate")
	rig.Contains(t, call("https://"+n1.API, trusting, "host", "list").Exits(t, 1).Stderr, "does not speak TLS")

	renamed := authority.Issue(time.Hour, "api.example.test")
	renamed.Write(t, dir, "api")
	awaitShown(t, e1.API, "api.example.test", authority.Roots, renamed.Leaf)
	rig.Contains(t, call(secure, trusting, "host", "list").Exits(t, 1).Stderr, "by a name in its --api-tls-cert")
}
