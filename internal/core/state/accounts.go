package state

import (
	"iter"
	"strings"
	"time"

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

// Account returns an account by name, unless that is the default one.
func (s *State) Account(name string) (Account, bool) { return s.accounts.get(name) }

// HasAccount returns nil if the account exists.
func (s *State) HasAccount(name string) error {
	if !s.accounts.has(name) && name != names.DefaultAccount {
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
