package sandbox

import (
	"net/http"
	"testing"

	"torpor/internal/verify/rig"
)

func TestAParentHasTimeToLetItsChildSave(t *testing.T) {
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		n.Deploy(app(t, nil, "-role=parent"), ada)
		n.Run("host", "evict", ada)
		rig.Equal(t, "the child's state", read(n, ada, "$DATA_DIR/state").Is(t, http.StatusOK).Body, "saved")
	})
}

func TestAnAppOpensThousandsOfFilesUnlessItsLimitSaysOtherwise(t *testing.T) {
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		n.Deploy(app(t, nil), ada)
		n.Get(ada, "/open?count=2000").Is(t, http.StatusOK)
		n.Deploy(app(t, []string{"limits.open_files = 100"}), ada)
		refused(t, n.Get(ada, "/open?count=100"), "too many open files")
	})
}

func TestAnAppThatListensElsewhereIsToldSoWithoutItsStartTimeout(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{})
	for address, advice := range map[string]string{":3000": "add to torpor.toml: port = 3000", "127.0.0.2:${PORT}": "not on 127.0.0.1"} {
		// The rig gives up on a command long before this timeout.
		failed := n.Try("deploy", n.Folder(app(t, []string{`start_timeout = "1h"`}, "-address="+address)), "--host", ada).Exits(t, 1)
		rig.Contains(t, failed.Text(), "listens at the wrong address", advice)
	}
}

func TestAnAppThatOpensAnotherPortFirstMayTakeItsTime(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{})
	n.Deploy(app(t, nil, "-also=127.0.0.1:9090", "-work=2500ms"), ada)
	rig.Contains(t, n.Run("logs", ada), "so far it listens on 127.0.0.1:9090")
}
