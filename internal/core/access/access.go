// Package access decides what an API token may do.
package access

import (
	"slices"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/core/names"
)

// Role is the part of a grant that says which kinds of call it allows.
type Role string

// The roles.
const (
	Read   Role = "read"
	Deploy Role = "deploy"
	Hosts  Role = "hosts"
	// Customers looks after hosts, and chooses none of the code that they run.
	Customers Role = "customers"
	Admin     Role = "admin"
)

// Roles lists every role.
func Roles() []Role { return []Role{Read, Deploy, Hosts, Customers, Admin} }

// Action is a kind of call.
type Action string

// The actions. All but the last two are confined to the grant's account.
const (
	// See lists and describes hosts.
	See Action = "see hosts"
	// Inspect reads apps, logs, points and variables, but no data and no secret.
	Inspect   Action = "read"
	ReadUsage Action = "read usage"
	Create    Action = "create and wake hosts"
	// Import is apart from Create, since an app may run the files in its data.
	Import    Action = "import hosts"
	Suspend   Action = "stop, start and delete hosts"
	Configure Action = "change hosts' settings, labels and aliases"
	// SetVariables changes a host's own variables. An app's variables, and those that choose code, need Ship.
	SetVariables Action = "change variables"
	Ship         Action = "deploy"
	// Manage is all else within an account, its hosts' data included.
	Manage Action = "manage hosts, their data and tokens"
	// Survey reads nodes and regions, and Operate changes them and the accounts.
	Survey  Action = "read about the cluster"
	Operate Action = "operate the cluster"
)

var allowed = map[Role][]Action{
	Read:      {See, Inspect, ReadUsage, Survey},
	Deploy:    {See, Inspect, ReadUsage, Survey, SetVariables, Ship},
	Hosts:     {See, Create, Import},
	Customers: {See, ReadUsage, Create, Suspend, Configure, SetVariables},
	Admin:     {See, Inspect, ReadUsage, Survey, SetVariables, Ship, Create, Import, Suspend, Configure, Manage, Operate},
}

// ParseRole checks the spelling of a role.
func ParseRole(text string) (Role, error) {
	if allowed[Role(text)] == nil {
		return "", fault.New(fault.Invalid, "%q is not a role; the roles are read, deploy, hosts, customers and admin", text)
	}
	return Role(text), nil
}

// Grant is what a token may do. The zero value may do nothing.
type Grant struct {
	// Account is the only account that the token may use. Empty means all accounts.
	Account string
	Role    Role
}

// Everything is the grant of a node's own admin token.
var Everything = Grant{Role: Admin}

// May returns nil if the grant allows the action in some account.
func (g Grant) May(action Action) error {
	if !slices.Contains(allowed[g.Role], action) {
		return fault.New(fault.Forbidden, "a token with the role %q may not %s", g.Role, action)
	}
	if g.Account != "" && (action == Survey || action == Operate) {
		return fault.New(fault.Forbidden, "a token for the account %s may not %s", g.Account, action)
	}
	return nil
}

// Reaches reports whether an account is within the grant.
func (g Grant) Reaches(account string) bool { return g.Account == "" || g.Account == account }

// ReachesApp reports whether an app, by its full name, is within the grant.
func (g Grant) ReachesApp(app string) bool {
	account, _ := names.SplitApp(app)
	return g.Reaches(account)
}

// Allows returns nil if the grant allows the action on an app, by its full name.
func (g Grant) Allows(action Action, app string) error {
	if !g.ReachesApp(app) {
		return g.Outside()
	}
	return g.May(action)
}

// Outside is the refusal for something in another account. The error names neither the thing nor its account.
func (g Grant) Outside() error {
	return fault.New(fault.Forbidden, "this token reaches only the account %s", g.Account)
}

// Actions lists what the grant allows in some account.
func (g Grant) Actions() []Action {
	return slices.DeleteFunc(slices.Clone(allowed[g.Role]), func(action Action) bool { return g.May(action) != nil })
}

// Redact cuts an app's last output from a failure's message, unless the grant may read logs.
func (g Grant) Redact(message string) string {
	before, _, found := strings.Cut(message, fault.LastOutput)
	if !found || g.May(Inspect) == nil {
		return message
	}
	return before + "its output is in the host's log, which this token may not read"
}
