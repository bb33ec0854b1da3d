package api

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// serveHere serves a call on this node, which also audits the call.
func (s *server) serveHere(ctx context.Context, x *exchange) error {
	var entry wire.AuditEntry
	var end func(string)
	x.record = func(ctx context.Context) { entry, end = s.backend.Record(ctx, describeCall(x, s.caller(x))) }
	code := fault.Internal // unless the route returns
	defer func() {
		if end != nil {
			result := cmp.Or(string(code), wire.ResultOK)
			end(result)
			s.opts.Log.Info("audit", "actor", entry.Actor, "token_id", entry.TokenID, "from", entry.From, "action", entry.Action,
				"app", entry.App, "host", entry.Host, "target", entry.Target, "detail", entry.Detail, "result", result)
		}
	}()
	err := x.orLapse(x.route.serve(ctx, x))
	code = ""
	if err != nil {
		code, _ = classify(err)
	}
	return err
}

// describeCall says what a call asks for, in the caller's own spelling.
func describeCall(x *exchange, from string) wire.AuditEntry {
	args := arguments(x)
	take := func(name string) string {
		defer delete(args, name)
		return args[name]
	}
	call := wire.AuditEntry{From: from, Action: x.route.id, App: take("app"), Account: take("account")}
	if strings.HasPrefix(x.route.path, "/v1/hosts") {
		call.Host, call.Target = take("name"), take("alias")
	} else {
		call.Host, call.Target = take("host"), cmp.Or(take("name"), take("id"))
	}
	var details []string
	for _, name := range slices.Sorted(maps.Keys(args)) {
		details = append(details, name+"="+args[name])
	}
	call.Detail = strings.Join(details, " ")
	return call
}

func arguments(x *exchange) map[string]string {
	args := map[string]string{}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(x.body, &fields) // a call with no body has no fields
	for name, value := range fields {
		args[name] = redacted
		if auditFormats[name] != nil {
			args[name] = auditFormats[name](value)
		}
	}
	for _, in := range x.route.inputs {
		if in.place == inPath {
			args[in.name] = x.r.PathValue(in.name)
		} else if in.place == inQuery && x.query.Has(in.name) {
			args[in.name] = cmp.Or(x.query.Get(in.name), "true")
		}
	}
	return args
}

const redacted = "..."

// auditFormats says how each field of a request's body appears in the audit trail, which every
// node stores unencrypted. A field that is not listed is redacted, since it may contain a secret.
var auditFormats = func() map[string]func(json.RawMessage) string {
	formats := map[string]func(json.RawMessage) string{
		"set": setNames, "unset": unsetNames, "command": programName, "store": storeName,
		"env": keyNames, "secrets": keyNames,
		"test": func(json.RawMessage) string { return redacted },
	}
	for name := range strings.FieldsSeq(`account aliases all app as at attempt budget_period build concurrency data drift dry_run enabled
		exclusive for_good generation health host hosts if_rollout job label labels manual name new_app node owner point region restart_after restart_budget
		role roles settings soak timezone ttl update_after updates windows`) {
		formats[name] = verbatim
	}
	return formats
}()

func decoded[T any](value json.RawMessage) (result T, fits bool) {
	fits = json.Unmarshal(value, &result) == nil
	return result, fits
}

func verbatim(value json.RawMessage) string {
	if text, ok := decoded[string](value); ok {
		return text
	}
	if list, ok := decoded[[]string](value); ok {
		return strings.Join(list, ",")
	}
	return string(value)
}

func setNames(value json.RawMessage) string {
	variables, _ := decoded[[]wire.Variable](value)
	var names []string
	for _, variable := range variables {
		names = append(names, variable.Name)
	}
	return variableNames(names)
}

func unsetNames(value json.RawMessage) string {
	names, _ := decoded[[]string](value)
	return variableNames(names)
}

func keyNames(value json.RawMessage) string {
	variables, _ := decoded[map[string]string](value)
	return variableNames(slices.Sorted(maps.Keys(variables)))
}

func variableNames(names []string) string {
	for i := range names {
		names[i] = firstWord(names[i])
	}
	return strings.Join(names, ",")
}

func programName(value json.RawMessage) string {
	command, _ := decoded[[]string](value)
	return firstWord(strings.Join(command, " "))
}

// firstWord keeps a secret out of the audit trail when a caller sends NAME=VALUE, or a whole command line, in place of a name.
func firstWord(text string) string {
	if end := strings.IndexFunc(text, func(r rune) bool { return r == '=' || unicode.IsSpace(r) }); end >= 0 {
		return text[:end]
	}
	return text
}

// storeName keeps credentials in a store's URL out of the audit trail.
func storeName(value json.RawMessage) string {
	text, _ := decoded[string](value)
	at, err := url.Parse(text)
	if err != nil || strings.Contains(text, "@") {
		return redacted
	}
	return at.Scheme + "://" + at.Host + at.Path
}
