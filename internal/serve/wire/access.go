package wire

import "time"

// AccountList is every account that the caller reaches.
type AccountList struct {
	Accounts []Account `json:"accounts"`
}

// Account owns apps and tokens.
type Account struct {
	Name  string `json:"name"`
	Apps  int    `json:"apps"`
	Hosts int    `json:"hosts"`
}

// NewAccount asks for an account.
type NewAccount struct {
	Name string `json:"name"`
}

// TokenList is every API token that the caller reaches.
type TokenList struct {
	Tokens []Token `json:"tokens"`
}

// Token describes an API token.
type Token struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Account is the only account that the token may use. Empty means all accounts.
	Account string `json:"account,omitempty"`
	// Role is read, deploy, hosts, customers or admin.
	Role      string    `json:"role"`
	CreatedAt time.Time `json:"created_at"`
	// ExpiresAt is left out for a token that lasts until it is revoked.
	ExpiresAt *time.Time `json:"expires_at,omitempty"`
	// Secret is the token itself. Only the call that makes it shows it.
	Secret string `json:"token,omitempty"`
}

// Caller is the token that a call was made with.
type Caller struct {
	Token Token `json:"token"`
	// Actions lists what the token may do, as each route's x-torpor-action spells it.
	Actions []string `json:"actions"`
}

// NewToken asks for an API token.
type NewToken struct {
	Name    string `json:"name,omitempty"`
	Account string `json:"account,omitempty"`
	Role    string `json:"role"`
	// TTL is a duration such as "30d". Without it, the token lasts as long as the caller's.
	TTL string `json:"ttl,omitempty"`
}
