package certs

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/libdns/cloudflare"
	"github.com/libdns/gandi"
	"github.com/libdns/libdns"

	"torpor/internal/verify/rig"
)

func writeHook(t *testing.T, script string) Hook {
	path := filepath.Join(t.TempDir(), "a hook")
	rig.Must(t, rig.WriteProgram(path, []byte("#!/bin/sh\n"+script+"\n")))
	return Hook(path)
}

func TestAHookGetsItsArgumentsAsTheyAreAndNoSettingOfTheNode(t *testing.T) {
	t.Setenv("TORPOR_JOIN", "for-the-node")
	t.Setenv("ZONE_ID", "for-the-hook")
	hook := writeHook(t, `printf '%s|' "$@" "$TORPOR_JOIN" "$ZONE_ID" >>"$0.calls"`)
	records := []libdns.Record{libdns.RR{Type: "TXT", Name: "_acme-challenge.apps", Data: "-a b; $HOME"}}
	_, err := hook.AppendRecords(t.Context(), "example.test.", records)
	rig.Must(t, err)
	_, err = hook.DeleteRecords(t.Context(), "example.test.", records)
	rig.Must(t, err)
	calls, err := os.ReadFile(string(hook) + ".calls")
	rig.Must(t, err)
	const rest = "|_acme-challenge.apps.example.test.|-a b; $HOME||for-the-hook|"
	rig.Equal(t, "the calls", string(calls), "present"+rest+"cleanup"+rest)
}

func TestAHooksErrorHasTheEndOfItsOutputWithoutCredentials(t *testing.T) {
	t.Setenv("DNS_API_KEY", "very-secret")
	err := writeHook(t, `seq 100000; echo "$DNS_API_KEY is refused" >&2; exit 7`).run(t.Context(), "present", "a.test.", "value")
	rig.Contains(t, err.Error(), "exit status 7", "100000", "$DNS_API_KEY is refused")
	rig.Equal(t, "the error is short", len(err.Error()) < maxError, true)
}

func TestAHookThatHangsIsKilledWithItsChildren(t *testing.T) {
	hook := writeHook(t, `sleep 600 >"$0.pipe"; exit 1`)
	rig.Must(t, syscall.Mkfifo(string(hook)+".pipe", 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := rig.Background(func() error { return hook.run(ctx, "present", "a.test.", "value") })
	// The pipe opens once the child runs, and ends once the child has.
	pipe, err := os.Open(string(hook) + ".pipe")
	rig.Must(t, err)
	defer func() { rig.Must(t, pipe.Close()) }()
	cancel()
	rig.Must(t, pipe.SetDeadline(time.Now().Add(rig.Timeout)))
	_, err = io.ReadAll(pipe)
	rig.Must(t, err)
	rig.Contains(t, result().Error(), "killed")

	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	rig.Contains(t, hook.run(late, "present", "a.test.", "value").Error(), "--acme-dns-timeout")
}

// refuser stands for a DNS service, and repeats the credentials that it gets.
type refuser struct{}

func (refuser) Do(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.WriteHeader(http.StatusForbidden)
	_, _ = io.WriteString(w, `{"errors": [{"message": "no access for `+r.Header.Get("Authorization")+`"}]}`)
	return w.Result(), nil
}

func TestAProviderTakesItsTokenFromTheEnvironment(t *testing.T) {
	t.Setenv("GANDI_BEARER_TOKEN", "of-gandi\n")
	t.Setenv("CLOUDFLARE_DNS_API_TOKEN", "of-cloudflare")
	opened, err := OpenProvider("gandi")
	rig.Must(t, err)
	rig.Equal(t, "the token", opened.(*gandi.Provider).BearerToken, "of-gandi")

	opened, err = OpenProvider("cloudflare")
	rig.Must(t, err)
	opened.(*cloudflare.Provider).HTTPClient = refuser{}
	_, err = opened.AppendRecords(t.Context(), "example.test.", []libdns.Record{libdns.TXT{Name: "a", Text: "b"}})
	rig.Contains(t, err.Error(), "Bearer of-cloudflare")
	rig.Equal(t, "the token is in the redacted error", strings.Contains(redact(err.Error()), "of-cloudflare"), false)
}
