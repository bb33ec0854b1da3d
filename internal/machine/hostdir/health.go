package hostdir

import (
	"encoding/json"
	"os"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/lifecycle"
	"torpor/internal/machine/disk"
)

type health struct {
	Reason   lifecycle.Reason `json:"reason"`
	Message  string           `json:"message"`
	Build    buildid.Start    `json:"build"`
	At       time.Time        `json:"at"`
	Failures int              `json:"failures"`
	Down     bool             `json:"down"`
}

// Health returns the host's history of failure. It is only for information, so a file
// that cannot be read counts as no history.
func (d Dir) Health() lifecycle.Health {
	var h health
	if text, err := os.ReadFile(d.join("health.json")); err != nil || json.Unmarshal(text, &h) != nil {
		return lifecycle.Health{}
	}
	last := lifecycle.Failure{Reason: h.Reason, Message: h.Message, Build: h.Build, At: h.At}
	return lifecycle.Health{Last: last, Failures: h.Failures, Down: h.Down}
}

// SaveHealth replaces the history, unless it is unchanged.
func (d Dir) SaveHealth(h lifecycle.Health) error {
	if old := d.Health(); old.Last.At.Equal(h.Last.At) && old.Failures == h.Failures && old.Down == h.Down {
		return nil
	}
	text, err := json.Marshal(health{h.Last.Reason, h.Last.Message, h.Last.Build, h.Last.At, h.Failures, h.Down})
	if err != nil {
		return err
	}
	return disk.WriteFile(d.join("health.json"), text, 0o600)
}
