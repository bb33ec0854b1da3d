//go:build full

// Package apps runs real, unmodified apps on the real binary. "make test-full" fetches them.
package apps

import (
	"testing"

	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// asRootAndUnprivileged runs test on a release node of each kind.
func asRootAndUnprivileged(t *testing.T, test func(*testing.T, *rig.Node)) {
	t.Run("as root", func(t *testing.T) {
		rig.NeedRoot(t, "the node itself must run as root")
		t.Parallel()
		test(t, rig.Start(t, rig.Options{Binary: rig.Production(t)}))
	})
	t.Run("unprivileged", func(t *testing.T) {
		t.Parallel()
		test(t, rig.Start(t, rig.Options{Binary: rig.Production(t), Unprivileged: true}))
	})
}
