package state

import (
	"iter"
	"strings"
	"time"

	"torpor/internal/core/access"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
)

// Account owns apps and tokens.
type Account struct {
	Name      string
	CreatedAt time.Time
}

// Accounts yields the accounts in name order. The default one needs no entry.
func (s *State) Accounts() iter.Seq[Account] { return s.accounts.all() }

// HasAccount returns nil if the account exists.
func (s *State) HasAccount(name string) error {
	if _, ok := s.accounts.get(name); !ok && name != names.DefaultAccount {
		return fault.New(fault.NotFound, "there is no account %s; see: torpor account create %[1]s", name)
	}
	return nil
}

// AddAccount creates an account.
type AddAccount struct{ Name string }

func (cmd AddAccount) apply(tx *txn) error {
	if tx.HasAccount(cmd.Name) == nil {
		return fault.New(fault.Taken, "the account %s exists already", cmd.Name)
	}
	tx.accounts.put(cmd.Name, Account{Name: cmd.Name, CreatedAt: tx.now})
	tx.revise()
	return nil
}

// DeleteAccount removes an account that has no apps, with its tokens.
type DeleteAccount struct{ Name string }

func (cmd DeleteAccount) apply(tx *txn) error {
	if err := tx.HasAccount(cmd.Name); err != nil {
		return err
	}
	if cmd.Name == names.DefaultAccount {
		return fault.New(fault.Conflict, "the default account cannot be deleted")
	}
	for app := range tx.Apps() {
		if strings.HasPrefix(app.Name, cmd.Name+"/") {
			return fault.New(fault.Conflict, "the account %s still has the app %s; delete that first", cmd.Name, app.Name)
		}
	}
	tx.accounts.remove(cmd.Name)
	tx.removeTokens(func(token Token) bool { return token.Grant.Account == cmd.Name })
	tx.revise()
	return nil
}

// Token is the stored form of an API token.
type Token struct {
	Name string
	// Hash is the SHA-256 of the token, in hex.
	Hash  string
	Grant access.Grant
	// Node is set for the token in a control node's admin.token.
	Node      string
	CreatedAt time.Time
}

// ID names a token in lists, and reveals nothing of it.
func (t Token) ID() string { return t.Hash[:min(len(t.Hash), 12)] }

// Token returns the token with the given hash.
func (s *State) Token(hash string) (Token, bool) { return s.tokens.get(hash) }

// Tokens yields every token.
func (s *State) Tokens() iter.Seq[Token] { return s.tokens.all() }

func (tx *txn) removeTokens(doomed func(Token) bool) {
	for token := range tx.Tokens() {
		if doomed(token) {
			tx.tokens.remove(token.Hash)
		}
	}
}

// AddToken adds a token. A node's own replaces the one that the node had.
type AddToken struct{ Token Token }

func (cmd AddToken) apply(tx *txn) error {
	token := cmd.Token
	if _, known := tx.Token(token.Hash); known {
		return nil
	}
	if account := token.Grant.Account; account != "" {
		if err := tx.HasAccount(account); err != nil {
			return err
		}
	}
	if token.Node != "" {
		tx.removeTokens(func(old Token) bool { return old.Node == token.Node })
	} else {
		tx.revise()
	}
	token.CreatedAt = tx.now
	tx.tokens.put(token.Hash, token)
	return nil
}

// RevokeToken removes a token.
type RevokeToken struct{ Hash string }

func (cmd RevokeToken) apply(tx *txn) error {
	token, known := tx.Token(cmd.Hash)
	if token.Node != "" {
		return fault.New(fault.Conflict, "that is the admin.token of node %s; to replace it, delete the file and restart the node", token.Node)
	}
	if known {
		tx.tokens.remove(cmd.Hash)
		tx.revise()
	}
	return nil
}
