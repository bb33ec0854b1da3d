package state

// Token is the stored form of an API token.
type Token struct {
	Name string
	// Hash is the SHA-256 of the token, in hex.
	Hash string
}

// Token returns the token with the given hash.
func (s *State) Token(hash string) (Token, bool) { return s.tokens.get(hash) }

// SetToken adds a token, in place of any other with its name.
type SetToken struct{ Token Token }

func (cmd SetToken) apply(tx *txn) error {
	for old := range tx.tokens.all() {
		if old.Name == cmd.Token.Name {
			tx.tokens.remove(old.Hash)
		}
	}
	tx.tokens.put(cmd.Token.Hash, cmd.Token)
	return nil
}
