// Package usage tests from outside what real nodes count and report.
package usage

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	ada = "ada.localhost"
	bob = "bob.localhost"
)

// yesterday begins every span, since a test may run as a month ends.
var yesterday = time.Now().UTC().AddDate(0, 0, -1).Format(time.DateOnly)

func usageOf(via *rig.Node, host string, flags ...string) wire.HostUsage {
	return rig.JSON[wire.HostUsage](via, append([]string{"usage", host, "--from", yesterday}, flags...)...)
}

func report(via *rig.Node, flags ...string) wire.UsageReport {
	return rig.JSON[wire.UsageReport](via, append([]string{"usage", "--from", yesterday}, flags...)...)
}

func namesIn(report wire.UsageReport) string {
	var names []string
	for _, row := range report.Hosts {
		names = append(names, row.Name)
	}
	return strings.Join(names, " ")
}

// awaitUsage is for bytes, which an edge counts just after the client has them.
func awaitUsage(t *testing.T, via *rig.Node, host, what string, condition func(wire.Usage) bool) {
	t.Helper()
	rig.Await(t, what, func() bool { return condition(usageOf(via, host).Usage) })
}

func between(t *testing.T, what string, got, least, most float64) {
	t.Helper()
	t.Logf("%s: %.3f, between %.3f and %.3f", what, got, least, most)
	if got < least || got > most {
		t.Errorf("%s is out of bounds", what)
	}
}

func addRow(t *testing.T, edge *rig.Node, host string) {
	t.Helper()
	edge.Post(host, "/rows", "row").Is(t, http.StatusOK)
}

// hurried is for nodes that send, fold and compare several times a second, from their start.
func hurried(t *testing.T) rig.Options {
	dir := rig.Dir(t)
	rig.Must(t, os.WriteFile(filepath.Join(dir, "hurried-usage@node"), nil, 0o644))
	return rig.Options{Env: []string{"TORPOR_FAILPOINTS=" + dir}}
}

// wholeUsage waits for a report that lacks nothing, since a node that stalls counts as down for a moment.
func wholeUsage(t *testing.T, via *rig.Node, host string) (got wire.HostUsage) {
	t.Helper()
	rig.Await(t, "a complete report", func() bool {
		got = usageOf(via, host)
		return len(got.Incomplete) == 0
	})
	return got
}
