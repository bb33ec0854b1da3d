package state

import (
	"slices"

	"torpor/internal/core/beta"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/queue"
	"torpor/internal/core/upkeep"
)

// An incident is a watchdog source on an operation. The incident is open while the
// operation waits, recovering while it runs, and over when it ends.

// OpenIncident queues the operation that repairs what the watchdog has found on an awake host.
type OpenIncident struct {
	Host HostRef
	Kind string
}

func (cmd OpenIncident) apply(tx *txn) error {
	c, err := tx.Find(cmd.Host)
	if err != nil {
		return err
	}
	app, _ := tx.apps.get(c.App)
	action, err := cmd.repairAction(tx, app, c)
	if err != nil {
		return err
	}
	if h, _ := app.Beta.Member(c.Incarnation); h.Stage == beta.Serving && cmd.Kind == upkeep.Health {
		app.Beta = app.Beta.Fail(c.Name, string(lifecycle.Unhealthy), "the app stopped passing its probe")
		tx.saveApp(app)
	}
	source := queue.Source{Kind: queue.Watchdog, ID: cmd.Kind}
	for _, op := range tx.OperationsOn(c) {
		// One restart serves both, and an automatic job comes again if the incident closes.
		periodic := op.From(queue.Source{Kind: queue.Maintenance, ID: upkeep.Periodic}) && !op.Asked(queue.Watchdog)
		if periodic && op.State == queue.Waiting && op.Action == action {
			op.Sources = append(slices.Clip(op.Sources), source)
			tx.putOperation(op)
			return nil
		}
	}
	tx.enqueue(c, queue.Operation{Action: action, Sources: []queue.Source{source}})
	return nil
}

func (cmd OpenIncident) repairAction(tx *txn, app App, c *claim.Claim) (queue.Action, error) {
	policy := tx.Maintenance().Policy
	spent := len(policy.Spent(c.Restarts, tx.now)) >= policy.Budget
	handled := slices.ContainsFunc(tx.OperationsOn(c), func(op queue.Operation) bool {
		return op.Started() || op.From(queue.Source{Kind: queue.Watchdog, ID: cmd.Kind}) || cmd.Kind == upkeep.Drift && op.Action == queue.Swap
	})
	switch {
	case handled || c.Transition != nil || !tx.Maintainable(c, queue.Restart):
	case cmd.Kind == upkeep.Health && spent:
		return queue.Stop, nil
	case cmd.Kind == upkeep.Health:
		return queue.Restart, nil
	case cmd.Kind == upkeep.Drift && !spent && !app.Rollout.Active() && tx.Maintainable(c, queue.Swap):
		return queue.Swap, nil
	}
	return "", fault.New(fault.Stale, "%s needs nothing from the watchdog now", c.Name)
}

// countRestart counts the start of a watchdog's operation against the host's budget. A stop leaves the host down.
func (tx *txn) countRestart(op queue.Operation) error {
	return tx.change(HostOf(op), func(c claim.Claim) (claim.Claim, error) {
		if op.Action == queue.Stop {
			c.Exhausted = true
		} else {
			c.Restarts = append(tx.Maintenance().Policy.Spent(c.Restarts, tx.now), tx.now)
		}
		return c, nil
	})
}

// CloseIncident says that a host has recovered, or gone to sleep, before its operation's turn.
type CloseIncident struct{ Operation uint64 }

func (cmd CloseIncident) apply(tx *txn) error {
	op, err := tx.Operation(cmd.Operation)
	if err != nil {
		return err
	}
	kind, open := op.Incident()
	if !open {
		return fault.New(fault.Stale, "operation %d has no open incident", op.ID)
	}
	op.Sources = slices.Clone(op.Sources)
	op.Sources[slices.Index(op.Sources, queue.Source{Kind: queue.Watchdog, ID: kind})].Closed = true
	tx.putOperation(op)
	return nil
}
