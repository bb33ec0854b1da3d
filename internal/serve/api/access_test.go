package api

import (
	"errors"
	"strings"
	"testing"

	"torpor/internal/core/fault"
)

func TestEveryVersionedRouteRefusesAMissingOrWrongToken(t *testing.T) {
	n := serve(t, stub{}, Options{})
	calls := []string{"GET /v1/nothing", "GET /%761/hosts"}
	for path, item := range n.document().Paths.Map() {
		for method := range item.Operations() {
			if strings.HasPrefix(path, "/v1/") {
				calls = append(calls, method+" "+placeholder.ReplaceAllString(path, "x"))
			} else if path != "/healthz" && path != "/readyz" {
				t.Errorf("%s needs no token", path)
			}
		}
	}
	for _, call := range calls {
		for _, header := range []string{"", "Bearer", "Bearer wrong", "Basic " + goodToken, goodToken} {
			got := n.do(call, "{}", "Authorization", header).fails(401, "unauthorized", "token")
			equal(t, got.Header.Get("WWW-Authenticate"), `Bearer realm="torpor"`)
		}
	}
	n.do("GET /v1/openapi.json", "", "Authorization", "bearer  "+goodToken).is(200)
}

func TestProbesAndMetricsNeedNoToken(t *testing.T) {
	n := serve(t, stub{}, Options{Metrics: someMetrics})
	for _, call := range []string{"GET /healthz", "HEAD /healthz", "GET /readyz?probe=1", "GET /metrics"} {
		n.do(call, "", "Authorization", "").is(200)
	}
}

type unready struct {
	stub
	why error
}

func (u unready) Ready() error { return u.why }

func TestAStartingNodeIsAliveAndSaysWhatItWaitsFor(t *testing.T) {
	for _, c := range []struct {
		why           error
		code, mention string
	}{
		{errors.New("joining"), "unavailable", "joining"},
		{fault.New(fault.NoQuorum, "no quorum"), "no-quorum", "no quorum"},
		{nil, "unavailable", "starting"},
	} {
		n := listen(t, Starting(func() error { return c.why }))
		n.do("GET /healthz", "").is(200)
		for _, call := range []string{"GET /readyz", "POST /v1/hosts"} {
			equal(t, n.do(call, "{}").fails(503, c.code, c.mention).Header.Get("Retry-After"), "1")
		}
	}
}

func TestAnUnreadyNodeIsAliveAndJudgesNoToken(t *testing.T) {
	for code, why := range map[string]error{"unavailable": errors.New("the cause"), "no-quorum": fault.New(fault.NoQuorum, "the cause")} {
		n := serve(t, unready{why: why}, Options{})
		n.do("GET /healthz", "").is(200)
		n.do("GET /readyz", "").fails(503, code, "the cause")
		n.do("GET /v1/node", "", "Authorization", "Bearer not-yet-known").fails(503, code, "the cause")
	}
}

type unable struct{ samples }

func (unable) CanWork() error { return errors.New("the cause") }

func TestANodeThatCannotRunHostsIsUnreadyAndStillTakesCalls(t *testing.T) {
	n := serve(t, unable{}, Options{})
	n.do("GET /readyz", "").fails(503, "unavailable", "the cause")
	n.do("GET /v1/node", "").is(200)
}
