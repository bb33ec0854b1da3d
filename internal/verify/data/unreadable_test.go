package data

import (
	"os"
	"path/filepath"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestAnUnreadableFileAcknowledgesNothingUntilItIsReadable(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{Unprivileged: true, Flags: []string{shortSave}})
	s := deploy(t, n, ledger(t))
	s.upload("secret", "first")
	path := filepath.Join(n.HostDir(ada), "secret")
	rig.Must(t, os.Chmod(path, 0o200))
	n.Post(ada, route("/append", "path", "secret", "close", "1"), " second").Refused(t, "not-saved")
	rig.Equal(t, "healthy", n.Host(ada).Replication.Healthy, false)
	rig.Contains(t, n.Run("host", "show", ada), "secret", "permission denied")
	rig.Contains(t, n.Run("logs", ada), "secret", "is not saved")

	rig.Must(t, os.Chmod(path, 0o600))
	n.AwaitHost(ada, "healthy", func(h wire.Host) bool { return h.Replication.Healthy })
	s.hasFile("secret", "first second")
	rig.Equal(t, "starts of the app", s.starts(), 1)
	s.loseDisk()
	s.hasFile("secret", "first second")
}
