package state

import (
	"iter"
	"time"

	"torpor/internal/core/access"
	"torpor/internal/core/fault"
)

// Token is the stored form of an API token.
type Token struct {
	Name string
	// Hash is the SHA-256 of the token, in hex.
	Hash  string
	Grant access.Grant
	// Node is set for the token in a control node's admin.token.
	Node      string
	CreatedAt time.Time
	// ExpiresAt is zero for a token that lasts until it is revoked.
	ExpiresAt time.Time
}

// expiredKept is how long an expired token stays, so that its holder is told why it is refused.
const expiredKept = 7 * 24 * time.Hour

// Expired reports whether the token's time is over.
func (t Token) Expired(now time.Time) bool { return !t.ExpiresAt.IsZero() && !now.Before(t.ExpiresAt) }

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

// AddToken adds a token. A node's own replaces the one that the node had,
// and any other clears away those that expired long ago.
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
		tx.removeTokens(func(old Token) bool { return old.Expired(tx.now.Add(-expiredKept)) })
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
