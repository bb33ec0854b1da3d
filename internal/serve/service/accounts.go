package service

import (
	"context"
	"slices"
	"strings"

	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

// Accounts implements api.Backend.
func (s *Service) Accounts(ctx context.Context) (list wire.AccountList, _ error) {
	now, all := s.Cluster.State(), []string{names.DefaultAccount}
	for account := range now.Accounts() {
		all = append(all, account.Name)
	}
	for _, name := range slices.Sorted(slices.Values(all)) {
		view := wire.Account{Name: name}
		for app := range now.Apps() {
			if strings.HasPrefix(app.Name, name+"/") {
				view.Apps, view.Hosts = view.Apps+1, view.Hosts+now.HostCountOf(app.Name)
			}
		}
		if grantOf(ctx).Reaches(name) {
			list.Accounts = append(list.Accounts, view)
		}
	}
	return list, nil
}

// CreateAccount implements api.Backend.
func (s *Service) CreateAccount(ctx context.Context, req wire.NewAccount) (wire.Account, error) {
	err := names.Label("account", req.Name)
	if err == nil {
		_, err = s.catalog(ctx, state.AddAccount{Name: req.Name})
	}
	return wire.Account{Name: req.Name}, err
}

// DeleteAccount implements api.Backend.
func (s *Service) DeleteAccount(ctx context.Context, name string) error {
	err := names.Label("account", name)
	if err == nil {
		_, err = s.catalog(ctx, state.DeleteAccount{Name: name})
	}
	return err
}
