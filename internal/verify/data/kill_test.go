package data

import (
	"math/rand/v2"
	"path/filepath"
	"syscall"
	"testing"

	"torpor/internal/verify/rig"
)

// killer ends rounds of writes with kill -9. TORPOR_KILL_ROUNDS sets how many,
// and TORPOR_KILL_SEED where in each round the kill falls.
type killer struct {
	s             site
	random        *rand.Rand
	rounds, wipes int
}

func newKiller(s site) *killer {
	seed := setting(s.t, "TORPOR_KILL_SEED", 1)
	s.t.Logf("seed %d", seed)
	return &killer{s: s, random: rand.New(rand.NewPCG(uint64(seed), 0))}
}

// strike kills the daemon and the app while clients write, and restarts the
// node. Every third time the host's folder is wiped: in turn with the node's
// record of it, and without.
func (k *killer) strike(clients *crowd) {
	s := k.s
	s.t.Helper()
	home := s.home()
	clients.await(1)
	app := s.n.Host(s.name).PID
	clients.await(20 + k.random.IntN(200))
	if app > 0 && k.random.IntN(2) == 0 {
		rig.Must(s.t, syscall.Kill(app, syscall.SIGKILL))
	}
	s.crash()
	clients.stop()
	k.rounds++
	if k.rounds%3 == 0 {
		k.wipes++
		if k.wipes%2 == 0 {
			home = filepath.Join(home, "data")
		}
		rig.Must(s.t, rig.RemoveAll(home))
	}
	s.n.Restart()
}

func TestNoAcknowledgedWriteIsLostToKillsAndWipes(t *testing.T) {
	t.Parallel()
	rounds := setting(t, "TORPOR_KILL_ROUNDS", 9)
	for journal, rounds := range map[string]int{"wal": rounds, "delete": max(3, rounds/3)} {
		t.Run("journal mode "+journal, func(t *testing.T) {
			s := deploy(t, start(t), ledger(t, "-journal="+journal))
			k := newKiller(s)
			var saved receipts
			defer func() {
				t.Logf("%d kills, %d wipes, %d rows and %d files acknowledged", k.rounds, k.wipes, len(saved.rows), len(saved.files))
			}()
			for range rounds {
				k.strike(saved.write(s))
				saved.areHonoured(s)
			}
		})
	}
}

// This shows that the test above can fail.
func TestTheSameKillsLoseAcknowledgedWritesUnderAsync(t *testing.T) {
	s := deploy(t, start(t), configured(ledger(t), async))
	k := newKiller(s)
	var saved receipts
	for k.rounds < 30 {
		k.strike(saved.write(s))
		lost := saved.missing(s)
		if len(lost) == 0 {
			continue
		}
		t.Logf("%d kills, %d wipes, %d of %d acknowledged writes lost", k.rounds, k.wipes, len(lost), len(saved.rows)+len(saved.files))
		rig.Equal(t, "the losses came with a wipe", k.rounds%3, 0)
		return
	}
	t.Fatalf("%d wipes lost nothing, so the check cannot see a loss", k.wipes)
}

func TestAsyncSavesByItself(t *testing.T) {
	s := deploy(t, start(t), configured(ledger(t), async))
	s.add(mainDB, "one")
	s.upload("note", "text")
	rig.Await(t, "a point with both writes", func() bool {
		saved := s.export()
		return saved["note"].content == "text" && len(rowsIn(t, saved)) == 1
	})
	s.loseDisk()
	s.hasRows(mainDB, "one")
	s.hasFile("note", "text")
}

func TestACrashOfTheAppAloneLosesNothingAndKeepsTheEpoch(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	before := s.n.Host(ada)
	var saved receipts
	clients := saved.write(s)
	clients.await(50)
	rig.Must(t, syscall.Kill(before.PID, syscall.SIGKILL))
	rig.Await(t, "the app to start again", func() bool { return s.starts() == 2 })
	clients.await(50)
	clients.stop()
	rig.Equal(t, "the epoch", s.n.Host(ada).Epoch, before.Epoch)
	s.loseDisk()
	saved.areHonoured(s)
}
