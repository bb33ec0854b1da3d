package data

import (
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func verify(t *testing.T, n *rig.Node, code int, flags ...string) map[string]wire.Verification {
	t.Helper()
	byHost := map[string]wire.Verification{}
	out := n.Try(append([]string{"verify", "--json"}, flags...)...).Exits(t, code).Stdout
	for _, result := range rig.Decode[[]wire.Verification](t, out) {
		byHost[result.Host] = result
	}
	return byHost
}

func TestVerifyRestoresEveryHostFromTheStoreAndNamesTheDamagedOne(t *testing.T) {
	n := start(t)
	a := deploy(t, n, ledger(t))
	b := a.sibling(bob)
	a.sibling(cyd)
	for _, s := range []site{a, b} {
		s.add(mainDB, "row")
		s.upload("photo", noise(s.name, mib))
	}
	b.sleep()

	results := verify(t, n, 0)
	for _, s := range []site{a, b} {
		if r := results[s.name]; !r.OK || r.Point != s.point() || r.Databases != 1 || r.Files < 1 || r.Bytes < mib {
			t.Fatalf("%s at %s was verified as %+v", s.name, s.point(), r)
		}
	}
	rig.Equal(t, "a host with no data", results[cyd], wire.Verification{Host: cyd, OK: true})
	rig.Equal(t, "the sleeper's state", n.Host(bob).State, "asleep")
	rig.Equal(t, "hosts in a sample", len(verify(t, n, 0, "--sample", "2")), 2)

	// The local copy is whole, so only a real read of the store can tell.
	rewrite(t, b.largestObject(), flipBit)
	results = verify(t, n, 1)
	if !results[ada].OK || results[bob].OK || results[bob].Error == "" {
		t.Fatalf("with %s damaged, got %+v", bob, results)
	}
	rig.Contains(t, n.Try("verify").Exits(t, 1).Text(), bob)
}

func TestVerifyFindsADatabaseThatTheAppCorrupted(t *testing.T) {
	n := start(t)
	s := deploy(t, n, ledger(t))
	s.add(mainDB, "row")
	s.sql(mainDB, `CREATE INDEX by_value ON rows (value); PRAGMA writable_schema = ON;
		UPDATE sqlite_schema SET sql = 'CREATE INDEX by_value ON rows (id)' WHERE name = 'by_value'`)
	rig.Contains(t, verify(t, n, 1)[ada].Error, mainDB)
}

func TestCheckPassesASoundAppAndExplainsABrokenOneWithoutANode(t *testing.T) {
	n := start(t)
	n.Shutdown() // it only writes the folders, and notices processes that are left
	check := func(app rig.App) rig.Result {
		return rig.Exec(rig.Env(rig.Dir(t)), rig.Torpor(t), "check", n.Folder(app))
	}
	check(ledger(t)).Exits(t, 0)
	check(ledger(t, "-journal=delete")).Exits(t, 0)
	rig.Contains(t, check(ledger(t, "-no-such-flag")).Exits(t, 1).Text(), "exited")

	// This app keeps its database in an excluded folder, so only its second start fails.
	misplaced := configured(ledger(t), `init = ["sh", "-c", "./app -add=seed && mkdir ${DATA_DIR}/cache && mv ${DATA_DIR}/ledger.db ${DATA_DIR}/cache/db && ln -s cache/db ${DATA_DIR}/ledger.db"]`,
		"[data]", `exclude = ["cache", "cache/**"]`)
	rig.Contains(t, check(misplaced).Exits(t, 1).Text(), "restor")
}
