package state

import (
	"slices"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
)

// maxEnvBytes bounds the variables of one app or one host, which every node keeps in memory.
const maxEnvBytes = 256 << 10

// SetEnv changes the variables of an app, or of one of its hosts.
type SetEnv struct {
	// ID is given to the rollout, or to the host's operation.
	ID    string
	App   string
	Host  HostRef
	Set   []claim.Variable
	Unset []string
	// NewApp creates the app if it does not exist, so that its first deploy has the variables.
	NewApp bool
}

func (cmd SetEnv) apply(tx *txn) error {
	app, err := tx.App(cmd.App)
	if err != nil && cmd.NewApp {
		app, err = App{Name: cmd.App, CreatedAt: tx.now}, tx.HasAccount(names.AccountOf(cmd.App))
	}
	if err != nil {
		return err
	}
	if cmd.Host.Name != "" {
		return tx.queueSwap(cmd.Host, cmd.ID, func(c *claim.Claim) error {
			if c.App != app.Name {
				return fault.New(fault.Invalid, "%s is not a host of %s", c.Name, names.ShortApp(app.Name))
			}
			env, err := changeEnv(c.Env, cmd.Set, cmd.Unset)
			if err == nil && !slices.Equal(env, c.Env) {
				c.Env, c.EnvRevision, c.EnvError = env, c.EnvRevision+1, ""
			}
			return err
		})
	}
	env, err := changeEnv(app.Env, cmd.Set, cmd.Unset)
	if err == nil && !slices.Equal(env, app.Env) {
		app.Env = env
		tx.saveApp(tx.reconfigure(app, cmd.ID))
	}
	return err
}

func changeEnv(env, set []claim.Variable, unset []string) ([]claim.Variable, error) {
	env = claim.ChangeEnv(env, set, unset)
	size := 0
	for _, v := range env {
		size += len(v.Name) + len(v.Value)
	}
	if size > maxEnvBytes {
		return nil, fault.New(fault.TooLarge, "the variables would take %d bytes, and the limit is %d", size, maxEnvBytes)
	}
	return env, nil
}
