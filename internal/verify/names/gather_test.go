package names

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

// completions asks the binary what may follow words.
func completions(n *rig.Node, words ...string) (found []string) {
	for line := range strings.Lines(n.Run(append([]string{"__completeNoDesc"}, words...)...)) {
		if !strings.HasPrefix(line, ":") {
			found = append(found, strings.TrimSpace(line))
		}
	}
	return found
}

func commands(n *rig.Node, words ...string) (names []string) {
	name := strings.Join(append([]string{"command torpor"}, words...), " ")
	names = append(names, name)
	for _, flag := range completions(n, append(slices.Clone(words), "-")...) {
		if flag != "--help" && flag != "-h" {
			names = append(names, name+" "+flag)
		}
	}
	for _, child := range completions(n, slices.Concat([]string{"help"}, words, []string{""})...) {
		names = append(names, commands(n, append(slices.Clone(words), child)...)...)
	}
	return names
}

type document struct {
	Paths map[string]map[string]struct {
		OperationID string
		Parameters  []struct{ Name, In string }
	}
	Components struct {
		Schemas map[string]struct {
			Properties map[string]struct{ Type string }
		}
	}
}

func routes(t *testing.T, n *rig.Node) (names []string) {
	t.Helper()
	doc := rig.Decode[document](t, n.Call(http.MethodGet, "/v1/openapi.json", "").Is(t, http.StatusOK).Body)
	for path, methods := range doc.Paths {
		for method, op := range methods {
			route := fmt.Sprintf("route %s %s", strings.ToUpper(method), path)
			names = append(names, route+" is "+op.OperationID)
			for _, parameter := range op.Parameters {
				names = append(names, route+" "+parameter.In+" "+parameter.Name)
			}
		}
	}
	for name, schema := range doc.Components.Schemas {
		for field, value := range schema.Properties {
			names = append(names, strings.TrimSpace("field "+name+"."+field+" "+value.Type))
		}
	}
	return names
}

var metric = regexp.MustCompile("`(torpor_\\w+)(?:{([\\w,]+)})?`")

// metrics reads the manual, which a test against Prometheus keeps exact. One node does not export them all.
func metrics(t *testing.T) (names []string) {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(rig.Root(t), "docs", "monitoring.md"))
	rig.Must(t, err)
	for _, match := range metric.FindAllStringSubmatch(string(page), -1) {
		names = append(names, "metric "+match[1])
		for label := range strings.FieldsFuncSeq(match[2], func(r rune) bool { return r == ',' }) {
			names = append(names, "metric "+match[1]+" "+label)
		}
	}
	return names
}
