package api

import (
	"fmt"
	"net/http"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// clerk passes on each call that it is asked to record, once that has its result.
type clerk struct {
	samples
	noted chan wire.AuditEntry
}

func (c clerk) Record(_ ctx, call wire.AuditEntry) (wire.AuditEntry, func(string)) {
	return call, func(result string) {
		call.Result = result
		c.noted <- call
	}
}

func (clerk) Stop(ctx, string, bool) (wire.Host, error) {
	return wire.Host{}, fault.New(fault.Conflict, "no")
}

func (clerk) Start(ctx, string, bool) (wire.Host, error) { panic("a bug") }

func TestEveryCallThatChangesSomethingOrTakesDataOutIsAudited(t *testing.T) {
	exceptions := map[string]bool{"wakeHost": true, "verifyHost": true, "exportHost": true, "findMissingContents": true}
	c := clerk{noted: make(chan wire.AuditEntry, 1)}
	n := serve(t, c, Options{})
	for path, item := range n.document().Paths.Map() {
		for method, op := range item.Operations() {
			n.do(method+" "+placeholder.ReplaceAllString(path, "x"), "{}")
			if (method != http.MethodGet) != exceptions[op.OperationID] {
				equal(t, (<-c.noted).Action, op.OperationID)
			}
			equal(t, len(c.noted), 0)
			if body := op.RequestBody; body != nil && body.Value.Content.Get(mediaJSON) != nil {
				for field := range body.Value.Content.Get(mediaJSON).Schema.Value.Properties {
					if auditFormats[field] == nil {
						t.Errorf("%s: say how the trail shows the field %q", op.OperationID, field)
					}
				}
			}
		}
	}
}

func TestAnEntrySaysWhatWasAskedAndHowItEndedButHasNoSecret(t *testing.T) {
	c := clerk{noted: make(chan wire.AuditEntry, 1)}
	n := serve(t, c, Options{})
	for _, want := range []struct{ call, body, entry string }{
		{"POST /v1/hosts", `{"NAME": "a", "app": "notes", "node": "n1"}`, "notes|a||node=n1|ok"},
		{"POST /v1/hosts", `{"name": "a", "app": "notes", "env": {"A": "secret"}, "secrets": {"B": "secret", "C=secret": ""}}`, "notes|a||env=A secrets=B,C|ok"},
		{"POST /v1/hosts/a/import?app=notes&described", `{"secrets": {"B": "secret"}, "aliases": ["b"]}` + "\nsecret", "notes|a||aliases=b described=true secrets=B|ok"},
		{"PATCH /v1/hosts/a", `{"settings": {"idle": null}, "labels": {"plan": "pro"}}`, `|a||labels={"plan":"pro"} settings={"idle":null}|ok`},
		{"DELETE /v1/hosts/a?purge&timeout=1m", "", "|a||purge=true|ok"},
		{"PUT /v1/hosts/a/aliases/b", "", "|a|b||ok"},
		{"POST /v1/hosts/a/stop", "", "|a|||conflict"},
		{"POST /v1/hosts/a/start", "", "|a|||internal"},
		{"POST /v1/nodes/n1/drain", "", "||n1||ok"},
		{"POST /v1/apps/notes/beta", `{"build": "b", "hosts": ["a", "c"], "test": "KEY=secret ./t"}`, "notes|||build=b hosts=a,c test=...|ok"},
		{"PATCH /v1/apps/notes/env", `{"host": "a", "set": [{"name": "A", "value": "secret"}, {"name": "B=secret"}], "unset": ["C=secret"]}`, "notes|a||set=A,B unset=C|ok"},
		{"POST /v1/hosts/a/exec", `{"command": ["login", "secret"]}` + "\nsecret", "|a||command=login|ok"},
		{"POST /v1/hosts/a/exec", `{"command": ["PASSWORD=secret", "login"]}`, "|a||command=PASSWORD|ok"},
		{"POST /v1/hosts/a/exec", `{"command": ["login -p secret"]}`, "|a||command=login|ok"},
		{"PATCH /v1/apps/notes/env", `{"set": [{"name": "A: secret"}], "unset": ["B\tsecret"]}`, "notes|||set=A: unset=B|ok"},
		{"POST /v1/regions", `{"name": "us", "store": "s3://bucket/p?endpoint=http://x&key=secret"}`, "||us|store=s3://bucket/p|ok"},
		{"POST /v1/regions", `{"name": "us", "store": "s3://key:1/secret@bucket"}`, "||us|store=...|ok"},
	} {
		n.do(want.call, want.body, headerCaller, "192.0.2.1")
		got := <-c.noted
		equal(t, fmt.Sprint(got.App, "|", got.Host, "|", got.Target, "|", got.Detail, "|", got.Result), want.entry)
		equal(t, got.From, "127.0.0.1")
	}
}
