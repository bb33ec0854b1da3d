package timeline

import (
	"time"

	"torpor/internal/core/lifecycle"
)

// Period is a stretch of time in which a host was awake, or was hibernated.
type Period struct {
	State, Node string
	// Until is zero while the period lasts.
	From, Until time.Time
	// Interrupted is set if the node recorded no end. The period was over by Until, and perhaps long before.
	Interrupted bool
}

// Periods returns those of events that are oldest first. runs says whether the host has processes now.
func Periods(events []Event, runs bool, now time.Time) (periods []Period) {
	var open *Period
	end := func(at time.Time, interrupted bool) {
		if open != nil {
			open.Until, open.Interrupted = at, interrupted
			periods, open = append(periods, *open), nil
		}
	}
	begin := func(state string, event Event) {
		end(event.Time, open != nil && (event.Kind == Wake || event.Node != open.Node))
		open = &Period{State: state, Node: event.Node, From: event.Time}
	}
	for _, event := range events {
		elsewhere := open != nil && event.Node != open.Node
		switch event.Kind {
		case Wake, Thaw:
			begin(string(lifecycle.Awake), event)
		case Hibernate:
			begin(lifecycle.Hibernated, event)
		case Stop:
			// A node that returns records the stop of a wake that another has long replaced.
			if !elsewhere {
				end(event.Time, false)
			}
		case Epoch:
			if elsewhere {
				end(event.Time, true)
			}
		case Swap, Failure, Note:
		}
	}
	if !runs {
		end(now, true)
	}
	if open != nil {
		periods = append(periods, *open)
	}
	return periods
}
