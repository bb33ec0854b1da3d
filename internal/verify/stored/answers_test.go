package stored

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"

	"torpor/internal/verify/rig"
)

const (
	appPath = "/v1/apps/acme%2Fledger"
	envPath = appPath + "/env?host=" + evicted
)

// These give the paths to note, each with the fields that are left out, at any depth.
var (
	nodeAnswers = map[string][]string{
		"/v1/hosts":                         {"state", "actions", "pid", "stop_uncertain", "replication"},
		"/v1/hosts/" + asleep:               nil,
		"/v1/hosts/" + asleep + "/points":   nil,
		"/v1/hosts/" + evicted + "/points":  nil,
		"/v1/hosts/" + asleep + "/timeline": nil,
		"/v1/apps":                          nil,
		appPath + "/rollout":                {"awake", "serving", "transient"},
		envPath:                             nil,
		"/v1/operations?all=true":           nil,
		"/v1/maintenance":                   {"open", "opens", "closes"},
		"/v1/accounts":                      nil,
		"/v1/tokens":                        nil,
		"/v1/audit":                         nil,
	}
	// A recovery ends each rollout, and so the halt of the last one and what follows from that.
	recoveredAnswers = map[string][]string{
		"/v1/hosts":       {"state", "actions", "pid", "stop_uncertain", "replication", "node", "good_build", "last_failure", "problem"},
		"/v1/apps":        {"rollout", "halt", "problem", "advice", "rolls_back_from", "rolls_back_to"},
		envPath:           nil,
		"/v1/maintenance": {"open", "opens", "closes"},
		"/v1/accounts":    nil,
	}
)

func answersOf(t *testing.T, n *rig.Node, paths map[string][]string) map[string]json.RawMessage {
	t.Helper()
	answers := map[string]json.RawMessage{}
	for path, without := range paths {
		answer := ask(t, n, path)
		leaveOut(answer, without)
		text, err := json.Marshal(answer)
		rig.Must(t, err)
		answers[path] = text
	}
	return answers
}

func ask(t *testing.T, n *rig.Node, path string) any {
	t.Helper()
	return rig.Decode[any](t, n.Call(http.MethodGet, path, "").Is(t, http.StatusOK).Body)
}

func leaveOut(value any, fields []string) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			leaveOut(field, fields)
			if slices.Contains(fields, name) {
				delete(value, name)
			}
		}
	case []any:
		for _, item := range value {
			leaveOut(item, fields)
		}
	}
}

// stillAnswers allows new fields, and no other difference.
func stillAnswers(t *testing.T, n *rig.Node, answers map[string]json.RawMessage) {
	t.Helper()
	for _, path := range slices.Sorted(maps.Keys(answers)) {
		for _, loss := range losses(path, ask(t, n, path), rig.Decode[any](t, string(answers[path]))) {
			t.Error(loss)
		}
	}
}

func losses(place string, got, want any) (lost []string) {
	switch want := want.(type) {
	case map[string]any:
		if got, ok := got.(map[string]any); ok {
			for _, name := range slices.Sorted(maps.Keys(want)) {
				lost = append(lost, losses(place+"."+name, got[name], want[name])...)
			}
			return lost
		}
	case []any:
		if got, ok := got.([]any); ok && len(got) == len(want) {
			for i := range want {
				lost = append(lost, losses(fmt.Sprintf("%s[%d]", place, i), got[i], want[i])...)
			}
			return lost
		}
	default:
		if got == want {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s is %v, and was %v", place, got, want)}
}

func TestAnAnswerMayOnlyGainFields(t *testing.T) {
	want := rig.Decode[any](t, `{"hosts": [{"name": "a", "epoch": 2}]}`)
	for got, count := range map[string]int{
		`{"hosts": [{"name": "a", "epoch": 2, "new": true}]}`: 0,
		`{"hosts": [{"name": "b", "epoch": 3}]}`:              2,
		`{"hosts": [{"name": "a"}]}`:                          1,
		`{"hosts": []}`:                                       1,
		`{"hosts": "a"}`:                                      1,
	} {
		rig.Equal(t, "the losses in "+got, len(losses("", rig.Decode[any](t, got), want)), count)
	}
}
