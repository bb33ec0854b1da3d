package state

import (
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/queue"
)

// queueSwap changes what a host is meant to run, and queues its swap.
func (tx *txn) queueSwap(ref HostRef, key string, change func(*claim.Claim) error) error {
	before := len(tx.changes.Hosts)
	err := tx.change(ref, func(c claim.Claim) (claim.Claim, error) {
		if c.Leaving() {
			return c, fault.New(fault.Conflict, "%s is being deleted", c.Name)
		}
		err := change(&c)
		return c, err
	})
	if c, _ := tx.Find(ref); err == nil && len(tx.changes.Hosts) > before {
		tx.enqueue(c, queue.Operation{Action: queue.Swap, Key: key})
	}
	return err
}

// Pin keeps a host on the build with a content id, and the variables that its app has now. With no id the host follows its app again.
type Pin struct {
	Host    HostRef
	Content string
	Key     string
}

func (cmd Pin) apply(tx *txn) error {
	return tx.queueSwap(cmd.Host, cmd.Key, func(c *claim.Claim) error {
		c.Pin = buildid.ID{}
		if cmd.Content == "" {
			return nil
		}
		build, known := tx.HasContent(cmd.Content)
		if !known || build.Config.Name != c.App {
			return fault.New(fault.NotFound, "the app of %s has no build %.12s; see: torpor app show", c.Name, cmd.Content)
		}
		app, _ := tx.apps.get(c.App)
		c.Pin = buildIDFor(cmd.Content, app.Env)
		if !c.BoundTo.IsZero() && c.BoundTo.Content() != cmd.Content {
			return fault.New(fault.Conflict, "%s is held to build %.12s, whose data another may not be able to open; see: torpor rollout rollback", c.Name, c.BoundTo)
		}
		if _, exists := tx.Build(c.Pin); !exists {
			tx.storeBuild(&app, *build)
			tx.saveApp(app)
			tx.revise()
		}
		if app.Blocks(c, c.Pin) {
			return fault.New(fault.Conflict, "build %.12s is in the failure book; see: torpor rollout retry", c.Pin)
		}
		return nil
	})
}
