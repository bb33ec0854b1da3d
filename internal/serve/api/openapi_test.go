package api

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"torpor/internal/serve/wire"
)

var (
	placeholder = regexp.MustCompile(`\{\w+\}`)
	someMetrics = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "up 1\n") })
)

func (n node) document() *openapi3.T {
	doc, err := openapi3.NewLoader().LoadFromData([]byte(n.do("GET /v1/openapi.json", "").is(200).body))
	must(n.t, err)
	must(n.t, doc.Validate(n.t.Context()))
	// The document allows fields to be added, but must name each that is sent today.
	for _, schema := range doc.Components.Schemas {
		schema.Value.WithoutAdditionalProperties()
	}
	return doc
}

// samples answers each call with the same values.
type samples struct {
	stub
	host    wire.Host
	app     wire.App
	rollout wire.Rollout
}

type ctx = context.Context

func (samples) Node(ctx) (wire.Node, error)                                  { return wire.Node{}, nil }
func (samples) Build(ctx, string) (wire.Build, error)                        { return wire.Build{}, nil }
func (samples) PutBuild(ctx, string, io.Reader) (wire.Build, error)          { return wire.Build{}, nil }
func (samples) BuildTarget(ctx, bool) (wire.BuildTarget, error)              { return wire.BuildTarget{}, nil }
func (samples) PutFiles(ctx, string, string, io.Reader) (wire.Build, error)  { return wire.Build{}, nil }
func (samples) EraseBuild(ctx, string, string) (wire.Erasure, error)         { return wire.Erasure{}, nil }
func (s samples) Deploy(ctx, string, wire.Deploy) (wire.Rollout, error)      { return s.rollout, nil }
func (s samples) Apps(ctx) (wire.AppList, error)                             { return wire.AppList{Apps: []wire.App{s.app}}, nil }
func (s samples) App(ctx, string) (wire.App, error)                          { return s.app, nil }
func (samples) DeleteApp(ctx, string) error                                  { return nil }
func (s samples) Host(ctx, string) (wire.Host, error)                        { return s.host, nil }
func (s samples) Wake(ctx, string, bool) (wire.Host, error)                  { return s.host, nil }
func (s samples) Sleep(ctx, string, bool) (wire.Host, error)                 { return s.host, nil }
func (s samples) Hibernate(ctx, string, bool) (wire.Host, error)             { return s.host, nil }
func (s samples) Stop(ctx, string, bool) (wire.Host, error)                  { return s.host, nil }
func (s samples) Start(ctx, string, bool) (wire.Host, error)                 { return s.host, nil }
func (s samples) Restart(ctx, string, bool) (wire.Host, error)               { return s.host, nil }
func (samples) Unfence(ctx, string, wire.Fence) (wire.Lift, error)           { return wire.Lift{}, nil }
func (samples) DeleteHost(ctx, string, wire.DeleteHost, bool) error          { return nil }
func (s samples) CreateHost(ctx, wire.CreateHost, string) (wire.Host, error) { return s.host, nil }

func (samples) MissingContents(ctx, string, string, io.Reader) (wire.MissingContents, error) {
	return wire.MissingContents{}, nil
}

func (s samples) ChangeHost(ctx, string, wire.HostChange) (wire.Host, error) { return s.host, nil }

func (s samples) Hosts(ctx, wire.HostQuery) (wire.HostPage, error) {
	return wire.HostPage{Hosts: []wire.Host{s.host}, Next: s.host.Name}, nil
}

func (samples) Fence(ctx, string, wire.FenceRequest, bool) (wire.Evidence, error) {
	return wire.Evidence{}, nil
}

func (samples) Logs(_ ctx, _ string, _ wire.LogQuery, emit func([]wire.LogLine) error) error {
	return emit([]wire.LogLine{{Time: time.Now(), Source: "app", Text: "hello"}})
}

func (samples) AppLogs(_ ctx, _ string, _ wire.LogQuery, emit func([]wire.AppLogLine) error) error {
	return emit([]wire.AppLogLine{{Time: time.Now(), Host: "a", Node: "n", Source: "app", Text: "hello"}})
}

func TestEveryRouteAnswersAsTheDocumentSays(t *testing.T) {
	rollout := wire.Rollout{NewHost: "i", Host: "a", Reason: "exited", Message: "m", Warnings: []string{"w"}}
	full := samples{
		rollout: rollout,
		app:     wire.App{Builds: []wire.Build{{ID: "b"}}, Advice: someAdvice, Holds: []wire.Hold{{Build: "b"}}, Rollout: &rollout, CreatedAt: time.Now()},
		host: wire.Host{
			Name: "a", Reason: "fenced", GoodBuild: "b", Transition: "swap", PID: 7,
			Fence: &wire.Fence{Generation: 1, Owner: "me"}, LastFailure: &wire.Failure{At: time.Now()},
		},
	}
	bodies := map[string]string{"PUT /v1/hosts/x/pin": `{"build": "b"}`}
	for _, n := range []node{serve(t, samples{}, Options{}), serve(t, full, Options{Metrics: someMetrics}), before(t, full)} {
		for path, item := range n.document().Paths.Map() {
			for method, op := range item.Operations() {
				call := method + " " + placeholder.ReplaceAllString(path, "x")
				got := n.do(call, cmp.Or(bodies[call], "{}"))
				conforms(t, got, op.Responses.Value(strconv.Itoa(got.StatusCode)))
				if op.Security == nil {
					conforms(t, n.do(call, "{}", "Authorization", "").is(401), op.Responses.Default())
				}
			}
		}
	}
}

func conforms(t *testing.T, got answer, want *openapi3.ResponseRef) {
	t.Helper()
	call := got.Request.Method + " " + got.Request.URL.Path
	if want == nil {
		t.Errorf("%s: undocumented answer %d %s", call, got.StatusCode, got.body)
		return
	}
	for name := range want.Value.Headers {
		if got.Header.Get(name) == "" {
			t.Errorf("%s: no %s header", call, name)
		}
	}
	if len(want.Value.Content) == 0 {
		equal(t, got.body, "")
		return
	}
	kind := got.Header.Get("Content-Type")
	media := want.Value.Content.Get(kind)
	if media == nil {
		t.Fatalf("%s: undocumented content type %q", call, kind)
	}
	var value any = got.body
	if !strings.HasPrefix(kind, mediaText) && kind != mediaTar {
		must(t, json.Unmarshal([]byte(got.body), &value))
	}
	if err := media.Schema.Value.VisitJSON(value); err != nil {
		t.Errorf("%s: %v", call, err)
	}
}

func TestTheManualNamesEveryRoute(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/api.md")
	must(t, err)
	for path, item := range serve(t, stub{}, Options{Metrics: someMetrics}).document().Paths.Map() {
		for method := range item.Operations() {
			if !strings.Contains(string(manual), "`"+method+" "+path+"`") {
				t.Errorf("docs/api.md does not name %s %s", method, path)
			}
		}
	}
}
