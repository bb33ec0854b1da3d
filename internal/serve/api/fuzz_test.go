package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"torpor/internal/core/text"
	"torpor/internal/serve/wire"
	"torpor/internal/verify/fuzzing"
)

// creator counts the hosts that it is asked to create.
type creator struct {
	stub
	calls *int
}

func (c creator) CreateHost(context.Context, wire.CreateHost, string) (wire.Host, error) {
	*c.calls++
	return wire.Host{}, nil
}

func FuzzOnlyAGoodTokenAndASoundCallReachTheBackend(f *testing.F) {
	const sound = `{"name": "a.localhost", "app": "notes"}`
	long := strings.Repeat("a", 2000)
	f.Add("Bearer "+goodToken, "timeout=5s", sound)
	f.Add("bearer  "+goodToken+" ", "", "\ufeff"+sound+"\r\n")
	f.Add("Basic "+goodToken, "", sound)
	f.Add("Bearer "+goodToken, long, sound)
	f.Add("Bearer "+goodToken, "timeout="+long, sound)
	f.Add("Bearer "+goodToken, "", `{"`+long+`": 1}`)
	calls := 0
	handler := NewHandler(creator{calls: &calls}, Options{MaxBody: 4096})
	f.Fuzz(func(t *testing.T, authorization, query, body string) {
		r := httptest.NewRequest(http.MethodPost, "/v1/hosts", strings.NewReader(body))
		r.URL.RawQuery, calls = query, 0
		r.Header.Set("Authorization", authorization)
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)

		words := strings.Fields(authorization)
		if good := len(words) == 2 && strings.EqualFold(words[0], "Bearer") && words[1] == goodToken; !good {
			equal(t, w.Code, http.StatusUnauthorized)
		}
		if w.Code == http.StatusCreated {
			_, err := url.ParseQuery(query)
			equal(t, err == nil && calls == 1 && len(body) <= 4096 && json.Valid([]byte(strings.TrimSpace(text.Decode([]byte(body))))), true)
			return
		}
		var failure wire.ErrorBody
		must(t, json.Unmarshal(w.Body.Bytes(), &failure))
		fuzzing.Readable(t, errors.New(failure.Error.Message))
		if w.Code/100 != 4 && failure.Error.Code != "timeout" || calls > 0 {
			t.Fatalf("after %d calls: %d %s", calls, w.Code, w.Body)
		}
	})
}
