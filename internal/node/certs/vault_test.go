package certs

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/crypt"
	"torpor/internal/network/mesh"
	"torpor/internal/storage/store"
	"torpor/internal/verify/rig"
)

func TestTheVaultServesOnlyEdgesAndRefusesANewerFormat(t *testing.T) {
	s, err := store.Open(t.Context(), store.DirURL(t.TempDir()), store.Options{})
	rig.Must(t, err)
	defer func() { rig.Must(t, s.Close()) }()
	v := NewVault(nil, s, crypt.NewKey(), slog.New(slog.DiscardHandler))
	ask := func(ctx context.Context, role, op, key string) (vaultAnswer, error) {
		return v.answer(ctx, mesh.Peer{Roles: []string{role}}, vaultAsk{Op: op, Key: key, Data: []byte("secret")})
	}
	_, err = ask(t.Context(), state.Edge, opPut, "a")
	rig.Must(t, err)
	got, err := ask(t.Context(), state.Edge, opGet, "a")
	rig.Must(t, err)
	rig.Equal(t, "the content", string(got.Data), "secret")

	_, err = ask(t.Context(), state.Worker, opGet, "a")
	rig.Equal(t, "a worker's read", fault.CodeOf(err), fault.Forbidden)
	_, err = ask(t.Context(), state.Control, opGet, "a")
	rig.Equal(t, "a control node's read", fault.CodeOf(err), fault.Forbidden)
	_, err = ask(t.Context(), state.Worker, opForgive, "")
	rig.Equal(t, "a worker's retry", fault.CodeOf(err), fault.Forbidden)
	_, err = ask(t.Context(), state.Edge, opDelete, "../store.json")
	rig.Equal(t, "a key outside the folder", fault.CodeOf(err), fault.Invalid)

	rig.Must(t, s.Put(t.Context(), prefix+"a", v.key.Encrypt(prefix+"a", []byte{format + 1})))
	_, err = ask(t.Context(), state.Edge, opGet, "a")
	rig.Equal(t, "a newer format", fault.CodeOf(err), fault.Conflict)
	rig.Contains(t, err.Error(), "format 2", "upgrade")
}

func TestALockHasOneOwnerUntilItIsReleasedOrRunsOut(t *testing.T) {
	table, start := &lockTable{leases: map[string]lease{}}, time.Now()
	for i, step := range []struct {
		at     time.Duration
		ask    lockAsk
		locked bool
	}{
		{0, lockAsk{"x", "one", false}, true},
		{0, lockAsk{"y", "two", false}, true},
		{0, lockAsk{"x", "two", true}, false},
		{lockLease, lockAsk{"x", "two", false}, false},
		{lockLease, lockAsk{"x", "one", false}, true},
		{2 * lockLease, lockAsk{"x", "two", false}, false},
		{3 * lockLease, lockAsk{"x", "two", false}, true},
		{3 * lockLease, lockAsk{"x", "two", true}, false},
		{3 * lockLease, lockAsk{"x", "one", false}, true},
	} {
		if got := table.apply(step.ask, start.Add(step.at)); got != step.locked {
			t.Errorf("step %d, %+v: locked is %t", i, step.ask, got)
		}
	}
}

func TestLetsEncryptIsSparedLocalNames(t *testing.T) {
	for directory, takesLocal := range map[string]bool{LetsEncrypt: false, "https://ca.test/dir": true} {
		a := ACME{Directory: directory}
		rig.Equal(t, "a local name", a.accepts("acme.localhost"), takesLocal)
		rig.Equal(t, "a public name", a.accepts("acme.example.com"), true)
	}
}

func TestTheAccountAndChallengesAreWhereCertmagicPutsThem(t *testing.T) {
	const folder = "acme/acme-v02.api.letsencrypt.org-directory/"
	for email, path := range map[string]string{"": "users/default/default", "Ops+x@Example.com": "users/ops_plus_x@example.com/ops_plus_x"} {
		registration, key := ACME{Directory: LetsEncrypt, Email: email}.accountKeys()
		rig.Equal(t, "the registration", registration, "acme/"+digest(folder+path+".json"))
		rig.Equal(t, "the key", key, "acme/"+digest(folder+path+".key"))
	}
	rig.Equal(t, "a challenge", ACME{Directory: LetsEncrypt}.challengeKey("a.test"), "acme/"+digest(folder+"challenge_tokens/a.test.json"))
}

func TestOnlyAnOrderStartsAPruning(t *testing.T) {
	w := newWorld(t)
	client := newVaultClient(w.sendAs(state.Edge), mockDirectory)
	for want, key := range []string{dutyKey, budgetKey} {
		rig.Must(t, client.put(t.Context(), key, nil))
		rig.Equal(t, "prunings due after "+key, len(w.vault.written), want)
	}
}

func TestAListHasEveryNameOfALargeFolder(t *testing.T) {
	w := newWorld(t)
	client := newVaultClient(w.sendAs(state.Edge), mockDirectory)
	for _, count := range []int{0, listPage, listPage + 1} {
		for i := range count {
			rig.Must(t, client.put(t.Context(), certificateKey(fmt.Sprintf("h%d.test", i)), nil))
		}
		names, err := client.list(t.Context(), hostsFolder)
		rig.Must(t, err)
		rig.Equal(t, "names", len(names), count)
		rig.Equal(t, "different names", len(slices.Compact(names)), count)
	}
}

// cutOff is the cluster as a node sees it that reaches no leader, and knows of no host.
type cutOff struct{ Cluster }

func (cutOff) Sync(context.Context) (*state.State, error) {
	return nil, fault.New(fault.NoQuorum, "no leader has answered")
}

func TestANodeThatReachesNoLeaderPrunesNothing(t *testing.T) {
	v := NewVault(cutOff{}, &memory{}, crypt.NewKey(), slog.New(slog.DiscardHandler))
	v.known = func(context.Context, string) bool { return false }
	key := prefix + "authority/" + certificateKey("new.test")
	rig.Must(t, v.put(t.Context(), key, nil))
	rig.Equal(t, "the pruning's error", fault.CodeOf(v.prune(t.Context())), fault.NoQuorum)
	got, err := v.get(t.Context(), key)
	rig.Must(t, err)
	rig.Equal(t, "the certificate is gone", got.Missing, false)
}
