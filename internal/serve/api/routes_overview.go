package api

import (
	"context"

	"torpor/internal/core/access"
	"torpor/internal/serve/wire"
)

// Overview is the part of a Backend that sums up how hosts are doing. It wakes none.
type Overview interface {
	Summary(ctx context.Context) (wire.Summary, error)
	Timeline(ctx context.Context, name string, limit int) (wire.Timeline, error)
}

type timelineInput struct {
	hostPath
	Limit int `query:"limit" default:"100" min:"1" max:"1000" doc:"Only this many of the newest"`
}

func overviewRoutes(b Overview) []endpoint {
	return []endpoint{
		call("GET /v1/summary", "getSummary", "Count hosts by state, app and problem, and list the latest wakes",
			func(ctx context.Context, _ none) (wire.Summary, error) { return b.Summary(ctx) }).
			needs(access.See, anywhere),
		call("GET /v1/hosts/{name}/timeline", "getHostTimeline", "List a host's wakes, hibernations, stops and failures on all nodes, newest first",
			func(ctx context.Context, in timelineInput) (wire.Timeline, error) {
				return b.Timeline(ctx, in.Name, in.Limit)
			}).needs(access.Inspect, onHolder),
	}
}
