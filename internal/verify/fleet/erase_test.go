package fleet

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestAnErasedBuildLeavesEveryRegionAndNodeAndTheNextOneStays(t *testing.T) {
	c, c1 := found(t, everyRole)
	far := newStore(t)
	c1.Run("region", "add", "far", "--store", far)
	f1 := c.Join("f1", "worker", "--region", "far")
	dir, secret := rig.Dir(t), make([]byte, 1<<20)
	_, _ = rand.Read(secret) // it never fails
	rig.Must(t, os.WriteFile(filepath.Join(dir, "torpor.toml"), []byte("name = 'app'\nrun = ['/bin/true']"), 0o644))
	rig.Must(t, os.WriteFile(filepath.Join(dir, "key"), secret, 0o644))
	deployEverywhere := func() string {
		id := rig.JSON[wire.Rollout](c1, "deploy", dir).Build
		rig.Await(t, "the build to reach the far region", func() bool {
			done, _ := filepath.Glob(filepath.Join(storeDir(far), "builds", id, "*", "done")) // the pattern is valid
			return len(done) > 0 && exists(f1.Data, "builds", id)
		})
		return id
	}
	leaked := deployEverywhere()
	rig.Must(t, os.Remove(filepath.Join(dir, "key")))
	clean := deployEverywhere()

	c1.Run("build", "erase", "app", leaked[:8])
	for _, store := range []string{c.Store, far} {
		packs, err := filepath.Glob(filepath.Join(storeDir(store), "contents", "*", "*"))
		rig.Must(t, err)
		rig.Equal(t, "packs", len(packs), 1)
		pack, err := os.Stat(packs[0])
		rig.Must(t, err)
		rig.Equal(t, "the pack is too small for the key", pack.Size() < 1<<10, true)
	}
	for _, n := range []*rig.Node{c1, f1} {
		rig.Equal(t, "a copy on "+n.Name, exists(n.Data, "builds", leaked), false)
	}
	f1.Shutdown()
	rig.Must(t, rig.RemoveAll(filepath.Join(f1.Data, "builds")))
	f1.Restart()
	rig.Await(t, "the other build to be fetched again", func() bool { return exists(f1.Data, "builds", clean, "torpor.toml") })
}
