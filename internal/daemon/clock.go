package daemon

import (
	"context"
	"time"

	"torpor/internal/machine/nodedir"
	"torpor/internal/machine/process"
	"torpor/internal/node/ageclock"
)

const (
	saveClockEvery = 10 * time.Minute
	// notableLag is more than a reboot costs.
	notableLag = time.Hour
	// joinTime allows for the time that has passed since a joining node got its certificate.
	joinTime = time.Minute
)

// openClock precedes the parts that delete by age.
func (n *node) openClock(context.Context) error {
	if !n.keepsData() {
		return nil
	}
	boot, err := process.BootID()
	if err != nil {
		return err
	}
	first := time.Now()
	if n.dir.Stage == nodedir.Joining {
		// A new node has no past to compare its clock with, but a control node has just dated its certificate.
		first = n.mesh.Issued().Add(joinTime)
	}
	n.clock = ageclock.Open(n.dir.Clock(), boot, first)
	n.every(saveClockEvery, func(context.Context) {
		if err := n.clock.Save(); err != nil {
			n.log.Warn("could not note the time, so old data may expire late after a reboot", "error", err)
		}
		if lag := time.Since(n.clock.Now()); lag > notableLag {
			n.log.Warn("the clock has jumped ahead, or the machine was off; old data expires as if that time had not passed, "+
				"until the clock has stayed ahead for a week; check the date", "ahead", lag.Round(time.Minute).String())
		}
	})
	return nil
}
