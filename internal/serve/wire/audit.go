package wire

import "time"

// The results of an audited call that are not error codes.
const (
	ResultOK = "ok"
	// ResultUnfinished is the result of a call that still runs, or whose node died first.
	ResultUnfinished = "unfinished"
)

// AuditEntry is one call that changes something, or takes a host's data out.
type AuditEntry struct {
	ID   uint64    `json:"id"`
	Time time.Time `json:"time"`
	// Actor is the name of the caller's token.
	Actor   string `json:"actor"`
	TokenID string `json:"token_id,omitempty"`
	// From is the IP address that the call came from, and Node the node that served it.
	From string `json:"from,omitempty"`
	Node string `json:"node"`
	// Action is the route's operationId in the OpenAPI document.
	Action  string `json:"action"`
	Account string `json:"account,omitempty"`
	App     string `json:"app,omitempty"`
	Host    string `json:"host,omitempty"`
	// Target is what else the call names, such as a node or a token.
	Target string `json:"target,omitempty"`
	// Detail has the call's other arguments, for people. It has no variable's value.
	Detail string `json:"detail,omitempty"`
	// Result is ok, unfinished, or the code of the error that the caller got.
	Result string `json:"result"`
}

// AuditQuery selects a page of the audit trail, newest first.
type AuditQuery struct {
	Host, App, Actor string
	// Action is a part of an action's name, in any letter case.
	Action string
	// Before is an entry's id. Zero starts at the newest.
	Before int
	Limit  int
}

// AuditPage is one page of the audit trail. Next is the "before" of the following page.
type AuditPage struct {
	Entries []AuditEntry `json:"entries"`
	Next    uint64       `json:"next,omitempty"`
}
