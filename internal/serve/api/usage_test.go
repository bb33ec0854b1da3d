package api

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"torpor/internal/serve/wire"
)

func (samples) Usage(_ ctx, _ wire.UsageQuery, out wire.UsageWriter) error {
	return errors.Join(out.Begin(wire.UsageReport{From: time.Now(), To: time.Now()}), out.Row(wire.UsageRow{}), out.End(wire.UsageReport{}))
}

func (samples) HostUsage(ctx, string, wire.HostUsageQuery) (wire.HostUsage, error) {
	return wire.HostUsage{Steps: []wire.UsageStep{{}}}, nil
}

// shortReport sends one row, and lacks something at the moment that the query's app names.
type shortReport struct{ stub }

func (shortReport) Usage(_ ctx, query wire.UsageQuery, out wire.UsageWriter) error {
	first, last := wire.UsageReport{}, wire.UsageReport{Incomplete: []string{"a note"}}
	if query.App == "known" {
		first = last
	}
	err := errors.Join(out.Begin(first), out.Row(wire.UsageRow{}))
	if query.App == "fails" {
		return errors.New("the store is down")
	}
	return errors.Join(err, out.End(last))
}

func TestAReportThatLacksSomethingSaysSoOrIsCut(t *testing.T) {
	server := httptest.NewServer(NewHandler(shortReport{}, Options{}))
	defer server.Close()
	for query, want := range map[string]string{
		"app=known": "body", "app=known&format=csv": "header", "app=late": "body", "app=late&format=csv": "cut", "app=fails": "cut", "app=fails&format=csv": "cut",
	} {
		req, _ := http.NewRequest(http.MethodGet, server.URL+"/v1/usage?"+query, nil)
		req.Header.Set("Authorization", "Bearer "+goodToken)
		resp, err := server.Client().Do(req)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		says := map[string]bool{"cut": err != nil, "body": strings.Contains(string(body), "a note"), "header": resp.Header.Get(wire.HeaderIncomplete) == "a note"}
		if !says[want] {
			t.Errorf("%s: got %v and %s, want %s", query, says, body, want)
		}
	}
}
