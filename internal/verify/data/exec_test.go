package data

import (
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

func (s site) exec(script string) rig.Result {
	return s.n.Try("exec", s.name, "--", "sh", "-c", script)
}

func TestTheWritesOfAnExecAreSavedWhenItEnds(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(site){
		"awake":   func(site) {},
		"asleep":  site.sleep,
		"stored":  site.evict,
		"stopped": func(s site) { s.n.Run("host", "stop", s.name) },
	} {
		t.Run(name, func(t *testing.T) {
			s := deploy(t, start(t), ledger(t))
			s.add(mainDB, "app")
			prepare(s)
			id := s.exec(`echo text > "$DATA_DIR/note" && ./app -add=exec`).Exits(t, 0).Stdout
			rig.Equal(t, "the new row's id", id, "2\n")
			if name == "stopped" {
				rig.Equal(t, "starts of the app", s.starts(), 1)
				s.n.Get(ada, "/ping").Refused(t, "stopped")
			}
			s.loseDisk()
			if name == "stopped" {
				s.n.Run("host", "start", ada)
			}
			s.hasRows(mainDB, "app", "exec")
			s.hasFile("note", "text\n")
		})
	}
}

func TestAnExecPassesOnOutputAndStatusAndSavesEvenUnderAsync(t *testing.T) {
	s := deploy(t, start(t), configured(ledger(t), async))
	s.n.Try("exec", ada, "--", "no-such-program").Exits(t, 1)
	result := s.exec(`echo "$TORPOR_HOST"; echo complaint >&2; ./app -add=exec > /dev/null; exit 7`).Exits(t, 7)
	rig.Equal(t, "standard output", result.Stdout, ada+"\n")
	rig.Equal(t, "standard error", result.Stderr, "complaint\n")
	s.loseDisk()
	s.hasRows(mainDB, "exec")
}

func TestAnExecCanMendAHostWhoseAppDoesNotStart(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.upload("garbage", strings.Repeat("not a database ", 500))
	s.n.Run("host", "stop", ada)
	s.exec(`cd "$DATA_DIR" && rm -f ledger.db* && mv garbage ledger.db`).Exits(t, 0)
	s.n.Try("host", "start", ada) // it may report the failed wake
	s.n.Get(ada, "/ping").Refused(t, "wake-failed")

	s.exec(`rm "$DATA_DIR"/ledger.db* && ./app -add=mended`).Exits(t, 0)
	s.loseDisk()
	s.awaitServing()
	s.hasRows(mainDB, "mended")
}

func TestAnExecIsRefusedUnderAFence(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.n.Run("host", "fence", ada, "--generation", "1")
	rig.Contains(t, s.exec(`./app -add=forbidden`).Exits(t, 1).Stderr, "fence")
	s.n.Run("host", "unfence", ada, "--generation", "1")
	s.hasRows(mainDB)
}

func TestWhatHooksWriteIsSavedAndTheyDoNotRunAgainAfterAWipe(t *testing.T) {
	s := deploy(t, start(t), configured(ledger(t), `init = ["./app", "-add=init"]`, `migrate = ["./app", "-add=migrate"]`))
	want := s.rows(mainDB)
	rig.Equal(t, "rows from the hooks", len(want), 2)
	s.loseDisk()
	s.hasRows(mainDB, want...)
}
