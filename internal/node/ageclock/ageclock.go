// Package ageclock gives the time by which a node deletes what has grown old.
//
// A wall clock that jumps ahead would expire everything at once. So the boot-time
// clock, which nobody can set, must agree that the time has passed. The store cannot be
// that witness: a directory has the node's own clock.
package ageclock

import (
	"encoding/json"
	"os"
	"sync"
	"time"

	"torpor/internal/machine/disk"
	"torpor/internal/machine/failpoint"
	"torpor/internal/node/leaseguard"
)

const (
	// probation is how long the machine must run with its wall clock ahead before that is believed.
	// The clock may have been corrected, or the machine may have been off.
	probation = 7 * 24 * time.Hour
	// A reckoning gains up to one part in gainParts, which soon makes up for a reboot.
	gainParts = 100
)

// reckoning is what a node knew of the time at one moment. It is the content of the clock's file.
type reckoning struct {
	// Boot and Uptime name the moment.
	Boot   string        `json:"boot"`
	Uptime time.Duration `json:"uptime"`
	// Sure is the time that had surely come.
	Sure time.Time `json:"sure"`
	// Claimed is the time on probation, where it has been for Lasted. It is never before Sure.
	// It advances as Sure does, so a further jump needs a probation of its own.
	Claimed time.Time     `json:"claimed"`
	Lasted  time.Duration `json:"lasted"`
}

// at returns the reckoning of a later moment, at which the wall clock shows wall.
func (r reckoning) at(boot string, uptime time.Duration, wall time.Time) reckoning {
	passed := uptime
	if boot == r.Boot {
		passed = max(uptime-r.Uptime, 0)
	}
	advance := func(from time.Time) time.Time {
		if to := from.Add(passed + passed/gainParts); to.Before(wall) {
			return to
		}
		return wall
	}
	next := reckoning{Boot: boot, Uptime: uptime, Sure: advance(r.Sure), Claimed: advance(r.Claimed), Lasted: r.Lasted + passed}
	if next.Lasted >= probation {
		next.Sure = next.Claimed
	}
	if next.Sure.Equal(next.Claimed) {
		next.Claimed, next.Lasted = wall, 0
	}
	return next
}

// Clock is safe for concurrent use.
type Clock struct {
	path, boot string

	mu   sync.Mutex
	last reckoning
}

// Open resumes the clock that was saved at path, or else starts one at first. boot identifies the running kernel.
func Open(path, boot string, first time.Time) *Clock {
	c := &Clock{path: path, boot: boot}
	text, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(text, &c.last) != nil || c.last.Sure.IsZero() {
		first = first.UTC()
		c.last = reckoning{Boot: boot, Uptime: leaseguard.Now(), Sure: first, Claimed: first}
	}
	return c
}

// Now returns a time that has surely come. It is never after the wall clock's.
func (c *Clock) Now() time.Time { return c.reckon().Sure }

func (c *Clock) reckon() reckoning {
	c.mu.Lock()
	defer c.mu.Unlock()
	// UTC drops the monotonic reading, by which times would be compared and a jump would not show.
	c.last = c.last.at(c.boot, leaseguard.Now(), failpoint.Now().UTC())
	return c.last
}

// Save lets the next start notice a jump. After a reboot, the clock lags by the time between the last Save and the boot.
func (c *Clock) Save() error {
	text, err := json.Marshal(c.reckon())
	if err != nil {
		return err
	}
	return disk.WriteFile(c.path, text, 0o600)
}
