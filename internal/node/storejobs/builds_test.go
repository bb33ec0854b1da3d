package storejobs

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/crypt"
	"torpor/internal/network/rpc"
	"torpor/internal/node/leaseguard"
	"torpor/internal/storage/build"
	"torpor/internal/storage/catalog"
	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type emptyCluster struct{}

func (emptyCluster) State() *state.State { return new(state.State) }

func (emptyCluster) While(ctx context.Context, _ func(*state.State) bool) (context.Context, context.CancelFunc) {
	return context.WithCancel(ctx)
}

// newRunner returns a Runner with an empty cache and no peers.
func newRunner(t *testing.T, in store.Store, key crypt.Key) *Runner {
	cache, err := build.Open(t.TempDir(), build.Limits{})
	must(t, err)
	route := func() store.Route { return store.Route{Main: store.Place{ID: "main"}} }
	stores := store.NewSwitch(route, func(context.Context, store.Place) (store.Store, error) { return in, nil })
	cfg := Config{Cluster: emptyCluster{}, Guard: leaseguard.New(), Store: stores, Key: key, Builds: cache, SureTime: time.Now}
	return &Runner{cfg: cfg, catalog: catalog.New(stores, key), fetched: newFetchCounts(nil)}
}

func TestDeployingTheSameBuildRepairsADamagedPack(t *testing.T) {
	ctx, dir, in, key := t.Context(), t.TempDir(), storetest.Dir(t), crypt.NewKey()
	must(t, os.WriteFile(filepath.Join(dir, "torpor.toml"), []byte("name = 'notes'\nrun = ['./app']\n"), 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "app"), []byte("#!/bin/sh\n"), 0o755))
	source, err := build.Scan(dir)
	must(t, err)
	deploy := func(to *Runner) {
		missing, err := to.catalog.Missing(ctx, source.Manifest())
		must(t, err)
		var body bytes.Buffer
		must(t, source.WriteUpload(&body, missing, nil))
		_, err = to.PutFiles(ctx, source.Config.Name, source.ID, &body)
		must(t, err)
	}
	cached := newRunner(t, in, key)
	deploy(cached)
	must(t, cached.CheckStored(ctx, source.ID))

	pack := storetest.Keys(t, in, catalog.ContentsPrefix, "")[0]
	object, err := store.Read(ctx, in, pack, 0, -1)
	must(t, err)
	must(t, in.Put(ctx, pack, object[:len(object)-1]))
	for _, node := range []*Runner{newRunner(t, in, key), cached} {
		if err := node.CheckStored(ctx, source.ID); fault.CodeOf(err) != fault.NotFound {
			t.Fatalf("a deploy would not upload the build: %v", err)
		}
	}
	deploy(cached)
	must(t, newRunner(t, in, key).CheckStored(ctx, source.ID))
}

func TestASweepExcludesErasures(t *testing.T) {
	in := &storetest.Faulty{Store: storetest.Dir(t)}
	s, lease := newRunner(t, in, crypt.NewKey()), leaseguard.NewLease("c", claim.Holder{Enrollment: 1})
	defer lease.End()
	s.cfg.Guard.Begin(lease)
	must(t, store.Enroll(t.Context(), in, lease.Enrollment))
	in.SetHook(func(_ context.Context, call storetest.Call) error {
		if s.cataloging.TryLock() {
			s.cataloging.Unlock()
			t.Errorf("an erasure could run beside the sweep's %s of %s", call.Op, call.Key)
		}
		return nil
	})
	before := in.Calls()
	must(t, s.SweepBuilds(t.Context()))
	if in.Calls() == before {
		t.Error("the sweep did not look at the store")
	}
}

func TestAStoreIsErasedByTheNodesThatSweepIt(t *testing.T) {
	nodes := []state.Node{{ID: "a"}, {ID: "b"}, {ID: "c"}}
	for _, c := range []struct {
		self, silent string
		want         []string
	}{
		{"a", "", []string{"a"}},
		{"c", "", []string{"a", "c"}},
		{"elsewhere", "", []string{"a"}},
		{"elsewhere", "a", []string{"a", "b"}},
	} {
		s := &Runner{cfg: Config{Cluster: emptyCluster{}, ID: c.self}}
		var asked []string
		must(t, s.atSweepers(t.Context(), "east", nodes, func(_ context.Context, node state.Node) error {
			asked = append(asked, node.ID)
			if node.ID == c.silent {
				return rpc.ErrNoAnswer
			}
			return nil
		}))
		if !slices.Equal(asked, c.want) {
			t.Errorf("node %s asked %q, want %q", c.self, asked, c.want)
		}
	}
}
