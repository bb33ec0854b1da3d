//go:build full

package monitoring

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

func TestPromtoolPassesTheConfigurationAndTheCasesOfTheAlerts(t *testing.T) {
	promtool(t, "", "check", "config", docs(t, "monitoring/prometheus.yml"))
	promtool(t, "", "test", "rules", docs(t, "monitoring/alerts_test.yml"))
}

var selectors = regexp.MustCompile(`\b(?:torpor_\w+|process_\w+|up|ALERTS)\b(?:\{[^}]*\})?`)

// checkSelectors finds the misspelt name or label that would keep one part of an expression empty.
func checkSelectors(t *testing.T, p prometheus, owner, expr string) {
	for _, selector := range selectors.FindAllString(expr, -1) {
		if len(p.series(selector)) == 0 {
			t.Errorf("%s: %s matches no series", owner, selector)
		}
	}
}

func checkDashboard(t *testing.T, p prometheus) {
	dashboard := rig.Decode[struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
	}](t, read(t, docs(t, "monitoring/grafana.json")))
	variables := strings.NewReplacer("$job", "torpor", "$instance", ".*", "$__rate_interval", "1m")
	if len(dashboard.Panels) == 0 || len(dashboard.Templating.List) == 0 {
		t.Error("the dashboard has no panels, or no variables")
	}
	for _, variable := range dashboard.Templating.List {
		checkSelectors(t, p, "a variable", variables.Replace(variable.Query))
	}
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 && panel.Type != "row" {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			expr := variables.Replace(target.Expr)
			checkSelectors(t, p, panel.Title, expr)
			if !p.hadData(expr) {
				t.Errorf("the panel %q has no data from %s", panel.Title, expr)
			}
		}
	}
}

var commands = regexp.MustCompile(`"torpor ([a-z ]*[a-z])`)

func checkAlerts(t *testing.T, n *rig.Node, p prometheus) {
	cases, manual, helped := read(t, docs(t, "monitoring/alerts_test.yml")), read(t, docs(t, "monitoring.md")), map[string]bool{}
	rules := p.rules()
	rig.Equal(t, "alerts in monitoring.md", strings.Count(manual, "`Torpor"), len(rules))
	for _, r := range rules {
		p.now(r.Query)
		checkSelectors(t, p, r.Name, r.Query)
		if r.Health != "ok" || r.Annotations.Summary == "" || r.Annotations.Action == "" {
			t.Errorf("%s fails, or does not say what is wrong and what to do: %+v", r.Name, r)
		}
		if !strings.Contains(cases, `alertname="`+r.Name+`"`) {
			t.Errorf("%s has no case in alerts_test.yml", r.Name)
		}
		if row := regexp.MustCompile("(?m)^\\| .*`" + r.Name + "`.* \\| " + r.Labels["severity"] + " \\|"); !row.MatchString(manual) {
			t.Errorf("monitoring.md does not list %s as %s", r.Name, r.Labels["severity"])
		}
		for _, alert := range r.Alerts {
			if summary := alert.Annotations.Summary; strings.Contains(summary, "<") || strings.Contains(summary, "()") {
				t.Errorf("%s has a gap in its summary: %s", r.Name, summary)
			}
		}
		for _, command := range commands.FindAllStringSubmatch(r.Annotations.Action, -1) {
			if !helped[command[1]] {
				helped[command[1]] = true
				rig.Contains(t, n.Run(append(strings.Fields(command[1]), "--help")...), "torpor "+command[1])
			}
		}
		if page, anchor, _ := strings.Cut(r.Annotations.Runbook, "#"); page != "" {
			text := strings.ToLower(read(t, filepath.Join(rig.Root(t), page)))
			if anchor != "" && !strings.Contains(text, "# "+strings.ReplaceAll(anchor, "-", " ")+"\n") {
				t.Errorf("%s: %s has no heading for #%s", r.Name, page, anchor)
			}
		}
	}
}

var (
	listed          = regexp.MustCompile("`(torpor_\\w+(?:\\{[a-z,]+\\})?)`")
	partOfHistogram = regexp.MustCompile("_(bucket|sum|count)$")
)

// checkManual compares the metrics, each with the names of its labels.
func checkManual(t *testing.T, p prometheus) {
	documented, exported := map[string]bool{}, map[string]bool{}
	for _, found := range listed.FindAllStringSubmatch(read(t, docs(t, "monitoring.md")), -1) {
		documented[found[1]] = true
	}
	for _, series := range p.series(`{__name__=~"torpor_.*"}`) {
		name := partOfHistogram.ReplaceAllString(series["__name__"], "")
		own := slices.DeleteFunc(slices.Sorted(maps.Keys(series)), func(label string) bool {
			return slices.Contains([]string{"__name__", "job", "instance", "le"}, label)
		})
		if len(own) > 0 {
			name += "{" + strings.Join(own, ",") + "}"
		}
		exported[name] = true
	}
	for name := range exported {
		if !documented[name] {
			t.Errorf("monitoring.md lacks %s", name)
		}
	}
	for name := range documented {
		if !exported[name] {
			t.Errorf("monitoring.md lists %s, which no node exports", name)
		}
	}
}

func checkLabels(t *testing.T, p prometheus) {
	for _, series := range p.series(`{job="torpor"}`) {
		for label, value := range series {
			if strings.Contains(value, tenant) {
				t.Errorf("the label %s of %s names a host or an app: %s", label, series["__name__"], value)
			}
		}
	}
}
