package service

import (
	"context"
	"slices"
	"time"

	"torpor/actors/host"
	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/timeline"
	"torpor/internal/serve/wire"
)

// storedFailureTimeout is how long the description of a host waits for the store.
const storedFailureTimeout = time.Second

// Timeline implements api.Backend.
func (s *Service) Timeline(ctx context.Context, name string, limit int) (view wire.Timeline, err error) {
	c, err := s.find(ctx, name)
	if err != nil {
		return view, err
	}
	// The actor has recorded all that leads to the state which it reports.
	resting := s.Actors.Describe(ctx, c)[0].Resting()
	events, err := s.Timelines.Read(ctx, c)
	view.Incomplete = err != nil
	periods := timeline.Periods(events, !resting, time.Now().UTC())
	events = events[max(len(events)-limit, 0):]
	for _, event := range slices.Backward(events) {
		view.Events = append(view.Events, wire.Event{
			Time: event.Time, Kind: string(event.Kind), Node: event.Node, Text: event.Text,
			Build: event.Build.Build.Content(), Seconds: event.Took.Seconds(), Request: event.Request, Reason: string(event.Reason),
		})
	}
	for _, period := range slices.Backward(periods) {
		if period.Until.IsZero() || period.Until.After(events[0].Time) {
			view.Periods = append(view.Periods, wire.Period{
				State: period.State, Node: period.Node, From: period.From, Until: optional(period.Until), Interrupted: period.Interrupted,
			})
		}
	}
	return view, nil
}

// storedFailure returns the last failure of a host whose timeline no node has on its disk, because its holder
// was lost and it has not woken since. Only the description of one host asks the store for that, and no list does.
func (s *Service) storedFailure(ctx context.Context, c *claim.Claim, seen host.Description) lifecycle.Failure {
	_, lost := s.Cluster.State().Loss(c)
	orphaned := lost || len(c.Lost) > 0 && seen.Resting() && !seen.Data.Local
	if !orphaned || s.StoreJobs == nil {
		return lifecycle.Failure{}
	}
	ctx, cancel := context.WithTimeout(ctx, storedFailureTimeout)
	defer cancel()
	events, _ := s.StoreJobs.StoredTimeline(ctx, c) // the rest of the description does without the store
	return timeline.FailuresIn(events).Last()
}
