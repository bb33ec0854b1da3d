package data

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

func TestAppendsToAFileThatStaysOpenSurviveTheDisk(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	// Each way gets the last word before a lost disk, so that no other's round can save it.
	for path, plain := range map[string]string{"appended.log": "", "plain.log": "1", "~/home.log": ""} {
		var want strings.Builder
		for i := range 30 {
			line := fmt.Sprintln("line", i)
			s.post(route("/append", "path", path, "plain", plain), line)
			want.WriteString(line)
		}
		s.loseDisk()
		s.hasFile(path, want.String())
	}
}

func TestALogThatIsRotatedWhileOpenSurvivesTheDisk(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	log := route("/append", "path", "app.log")
	s.post(log, noise("first", 100_000))
	s.fs("truncate", "app.log", "0")
	s.post(log, noise("second", 150_000))
	s.fs("rename", "app.log", "app.log.1")
	s.post(log, "after the rename")
	s.loseDisk()
	s.lacksFile("app.log")
	s.hasFile("app.log.1", noise("second", 150_000)+"after the rename")
}

func TestTheLastWriteToAMappedPageSurvivesTheDisk(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]string{
		"with msync":            {"sync", "1"},
		"without msync":         nil,
		"its descriptor closed": {"close", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := deploy(t, start(t), ledger(t))
			blank := strings.Repeat(".", os.Getpagesize())
			s.upload("page", blank)
			for _, value := range []string{"one", "two", "end"} {
				s.post(route("/mapped", append([]string{"path", "page"}, options...)...), value)
			}
			s.loseDisk()
			s.hasFile("page", "end"+blank[3:])
		})
	}
}

func TestHomeIsSavedApartFromItsCache(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	s.upload("~/.cache/page", noise("page", mib))
	s.upload("~/.app/flows.json", "flows")
	s.add("~/.app/state.db", "row")
	rig.Equal(t, "the store has the cache", diskUse(t, s.stored()) >= mib, false)
	s.hasTree(map[string]string{})
	s.sleep()
	s.hasFile("~/.cache/page", noise("page", mib))
	imported := s.sibling(bob, "--import", s.exportFile())
	imported.hasFile("~/.app/flows.json", "flows")
	imported.hasRows("~/.app/state.db", "row")
	for _, disturb := range []func(){s.loseDisk, s.evict} {
		disturb()
		s.hasFile("~/.app/flows.json", "flows")
		s.hasRows("~/.app/state.db", "row")
		s.lacksFile("~/.cache/page")
	}
}
