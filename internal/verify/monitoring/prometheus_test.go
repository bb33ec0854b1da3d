//go:build full

// Package monitoring tests the metrics, and the files in docs/monitoring, with a real Prometheus.
package monitoring

import (
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func docs(t *testing.T, name string) string { return filepath.Join(rig.Root(t), "docs", name) }

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	rig.Must(t, err)
	return string(text)
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), rig.Tool(t, "prometheus/usr/bin/promtool"), args...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

type prometheus struct {
	t       *testing.T
	address string
	began   time.Time
}

// startPrometheus runs the shipped configuration, with other targets and at a quicker pace.
func startPrometheus(t *testing.T, nodes []*rig.Node) prometheus {
	var targets []string
	for _, n := range nodes {
		targets = append(targets, strconv.Quote(n.API))
	}
	config := strings.NewReplacer(
		`"127.0.0.1:7070"`, strings.Join(targets, ", "), "15s", "500ms", "alerts.yml", docs(t, "monitoring/alerts.yml"),
	).Replace(read(t, docs(t, "monitoring/prometheus.yml")))
	if strings.Contains(config, ":7070") {
		t.Fatalf("the configuration still names a target that is not the test's:\n%s", config)
	}
	dir, p := rig.Dir(t), prometheus{t: t, address: rig.FreeAddress(t), began: time.Now()}
	rig.Must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o644))
	server := rig.Spawn(t, exec.Command(rig.Tool(t, "prometheus/usr/bin/prometheus"),
		"--config.file", filepath.Join(dir, "prometheus.yml"), "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", p.address))
	rig.AwaitListener(t, server, p.address)
	rig.Await(t, "Prometheus to be ready", func() bool { return p.get("/-/ready", nil).Status == http.StatusOK })
	p.await(fmt.Sprintf("sum(up) == %d", len(nodes)))
	return p
}

func (p prometheus) get(path string, query url.Values) rig.Reply {
	req, err := http.NewRequest(http.MethodGet, "http://"+p.address+path+"?"+query.Encode(), nil)
	rig.Must(p.t, err)
	return rig.Fetch(http.DefaultClient, req)
}

func call[T any](p prometheus, path string, query url.Values) T {
	p.t.Helper()
	return rig.Decode[struct{ Data T }](p.t, p.get("/api/v1/"+path, query).Is(p.t, http.StatusOK).Body).Data
}

type labels map[string]string

// now returns the series that an expression has at present.
func (p prometheus) now(expr string) []struct{ Metric labels } {
	p.t.Helper()
	return call[struct{ Result []struct{ Metric labels } }](p, "query", url.Values{"query": {expr}}).Result
}

func (p prometheus) await(exprs ...string) {
	p.t.Helper()
	for _, expr := range exprs {
		rig.Await(p.t, expr, func() bool { return len(p.now(expr)) > 0 })
	}
}

// hadData reports whether an expression has had a number for its value at some time.
func (p prometheus) hadData(expr string) bool {
	p.t.Helper()
	span := url.Values{"query": {expr}, "start": {p.began.Format(time.RFC3339Nano)}, "end": {time.Now().Format(time.RFC3339Nano)}, "step": {"250ms"}}
	// A point is a time and a value, which JSON gives as a number and a string.
	for _, series := range call[struct{ Result []struct{ Values [][2]any } }](p, "query_range", span).Result {
		if slices.ContainsFunc(series.Values, func(point [2]any) bool {
			value, err := strconv.ParseFloat(fmt.Sprint(point[1]), 64)
			return err == nil && !math.IsNaN(value) && !math.IsInf(value, 0)
		}) {
			return true
		}
	}
	return false
}

// series returns all that a selector has ever matched.
func (p prometheus) series(selector string) []labels {
	p.t.Helper()
	return call[[]labels](p, "series", url.Values{"match[]": {selector}})
}

type rule struct {
	Name, Query, Health, LastError string
	Annotations                    struct{ Summary, Action, Runbook string }
	Labels                         labels
	Alerts                         []struct{ Annotations struct{ Summary string } }
}

func (p prometheus) rules() (all []rule) {
	for _, group := range call[struct{ Groups []struct{ Rules []rule } }](p, "rules", nil).Groups {
		all = append(all, group.Rules...)
	}
	return all
}
