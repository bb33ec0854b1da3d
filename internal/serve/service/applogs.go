package service

import (
	"context"
	"errors"
	"fmt"

	"torpor/actors/router"
	"torpor/internal/machine/hostlog"
	"torpor/internal/serve/wire"
)

// AppLogs implements api.Backend.
func (s *Service) AppLogs(ctx context.Context, name string, query wire.LogQuery, emit func([]wire.AppLogLine) error) error {
	app, err := findApp(ctx, s.Cluster.State(), name)
	if err != nil {
		return err
	}
	missing := wire.MissingNodes{}
	err = s.Actors.ReadLogs(ctx, app.Name, hostlog.Query{Tail: query.Tail, Follow: query.Follow}, func(lines []router.AppLine) error {
		views := make([]wire.AppLogLine, len(lines))
		for i, line := range lines {
			views[i] = appLineView(line)
			missing.Note(views[i])
		}
		return emit(views)
	})
	switch {
	case errors.Is(err, context.Canceled) && s.Ready() != nil:
		return s.Ready()
	case err != nil:
		return err
	}
	return missing.Err()
}

func appLineView(line router.AppLine) wire.AppLogLine {
	news := func(event, format string) wire.AppLogLine {
		return wire.AppLogLine{Time: line.Time, Node: line.Node, Source: "torpor", Text: fmt.Sprintf(format, line.Node), Event: event}
	}
	switch line.News {
	case router.NodeSilent:
		return news(wire.NodeMissing, "the node %s does not answer, so its hosts' lines are missing")
	case router.NodeTooOld:
		return news(wire.NodeMissing, "the node %s is too old to send an app's logs, so its hosts' lines are missing; upgrade it")
	case router.NodeBack:
		return news(wire.NodeBack, "the node %s answers again")
	}
	return wire.AppLogLine{Time: line.Time, Host: line.Host, Node: line.Node, Source: line.Source, Text: line.Text}
}
