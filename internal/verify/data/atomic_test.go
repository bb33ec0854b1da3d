package data

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const movers = 6

// mover has each client carry an item of its own back and forth between two
// places. The app adds before it removes, so only a copy that mixes two
// moments can lack an item.
type mover struct {
	s      site
	places [2]string
}

func isFolder(place string) bool { return !strings.HasSuffix(place, ".db") }

func (m mover) move(item int, from, to string) string {
	return route("/move", "item", "item"+strconv.Itoa(item), "from", from, "to", to)
}

func (m mover) run() *crowd {
	return m.s.gather(movers, func(item, turn int) bool {
		return acknowledged(m.s.n.Post(m.s.name, m.move(item, m.places[turn%2], m.places[1-turn%2]), ""))
	})
}

func (m mover) hasEveryItem(s site, when string) {
	s.t.Helper()
	var found []string
	for _, place := range m.places {
		found = append(found, strings.Fields(s.get(route("/items", "in", place)))...)
		if !isFolder(place) {
			s.isSound(place)
		}
	}
	for item := range movers {
		if !slices.Contains(found, "item"+strconv.Itoa(item)) {
			s.t.Fatalf("%s, item%d is in neither of %v, which contain %v", when, item, m.places, found)
		}
	}
}

func TestAnItemMovedBetweenPlacesIsNeverLost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ journal, second string }{
		"two databases":                 {"wal", "second.db"},
		"a database and files":          {"wal", "shelf"},
		"two rollback databases":        {"delete", "second.db"},
		"a rollback database and files": {"delete", "shelf"},
	} {
		t.Run(name, func(t *testing.T) {
			s := deploy(t, start(t), ledger(t, "-journal="+c.journal))
			m := mover{s, [2]string{mainDB, c.second}}
			for item := range movers {
				s.post(m.move(item, "", mainDB), "")
			}
			stocked := s.point()

			k := newKiller(s)
			for range max(3, setting(t, "TORPOR_KILL_ROUNDS", 9)/3) {
				k.strike(m.run())
				m.hasEveryItem(s, fmt.Sprint("after kill ", k.rounds))
			}

			// Each point is what a wipe at that moment would have left.
			points := s.points()
			points = points[:slices.Index(points, stocked)+1]
			samples := min(len(points), setting(t, "TORPOR_POINT_SAMPLES", 8))
			if samples < 3 {
				t.Fatalf("the points since %s are only %v", stocked, points)
			}
			for i, at := range k.random.Perm(len(points))[:samples] {
				clone := s.other(fmt.Sprintf("p%d.localhost", i))
				s.n.Run("host", "restore", ada, "--point", points[at], "--as", clone.name)
				m.hasEveryItem(clone, "at the point "+points[at])
				clone.sleep()
			}
			t.Logf("%d kills, %d wipes, %d of %d points restored", k.rounds, k.wipes, samples, len(points))
		})
	}
}
