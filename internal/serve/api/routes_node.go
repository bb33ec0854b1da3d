package api

import (
	"cmp"
	"context"
	"io"

	"torpor/internal/core/access"
	"torpor/internal/serve/wire"
)

func (s *server) nodeRoutes() []endpoint {
	routes := []endpoint{
		healthRoute(),
		probe("GET /readyz", "ready", "Answer 200 once the node can do its work", func() error { return cmp.Or(s.ready(), notReady(s.backend.CanWork())) }),
		call("GET /v1/openapi.json", "getOpenAPI", "Get this document",
			func(context.Context, none) (document, error) { return s.document, nil }).
			needs(access.See, anywhere),
		call("GET /v1/node", "getNode", "Describe the node that answers",
			func(ctx context.Context, _ none) (wire.Node, error) { return s.backend.Node(ctx) }).
			needs(access.See, anywhere),
	}
	if s.opts.Metrics != nil {
		metrics := newRoute("GET /metrics", "metrics", "Get Prometheus metrics", func(_ context.Context, _ none, x *exchange) error {
			s.opts.Metrics.ServeHTTP(x.w, x.r)
			return nil
		})
		metrics.media = mediaText
		routes = append(routes, endpoint{route: metrics})
	}
	return routes
}

func healthRoute() endpoint {
	return probe("GET /healthz", "health", "Answer 200 while the process is alive", func() error { return nil })
}

func probe(pattern, id, summary string, check func() error) endpoint {
	rt := newRoute(pattern, id, summary, func(_ context.Context, _ none, x *exchange) error {
		if err := check(); err != nil {
			return err
		}
		x.w.Header().Set("Content-Type", mediaText)
		_, _ = io.WriteString(x.w, "ok\n") // it fails only if the caller has gone
		return nil
	})
	rt.media = mediaText
	return endpoint{route: rt}
}
