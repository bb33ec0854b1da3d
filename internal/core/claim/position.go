package claim

import (
	"fmt"
	"strconv"
	"strings"

	"torpor/internal/core/fault"
)

// Position names one restorable state of a host's data: an epoch, which is one
// history, and a round within it. Both count from 1, and the zero value means
// that the host has no data yet.
type Position struct {
	Epoch uint64 `json:"epoch"`
	Round uint64 `json:"round"`
}

// String returns the id of the point, as users give it.
func (p Position) String() string { return fmt.Sprintf("%d.%d", p.Epoch, p.Round) }

// ParsePosition is the reverse of String.
func ParsePosition(id string) (Position, error) {
	epochText, roundText, _ := strings.Cut(strings.TrimSpace(id), ".")
	epoch, epochErr := strconv.ParseUint(epochText, 10, 64)
	round, roundErr := strconv.ParseUint(roundText, 10, 64)
	if epochErr != nil || roundErr != nil || epoch == 0 || round == 0 {
		return Position{}, fault.New(fault.Invalid, "%q is not a point id such as 2.17; see: torpor host points", id)
	}
	return Position{Epoch: epoch, Round: round}, nil
}
