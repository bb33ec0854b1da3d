package service

import (
	"context"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/machine/hostlog"
	"torpor/internal/serve/wire"
)

// Timeline implements api.Backend. It reads the notes in the host's log, so it costs a wake nothing more.
func (s *Service) Timeline(ctx context.Context, name string, limit int) (timeline wire.Timeline, err error) {
	c, err := s.find(ctx, name)
	if err != nil {
		return timeline, err
	}
	err = s.Local.ReadLog(ctx, state.RefOf(c), 0, false, func(lines []hostlog.Line) error {
		timeline.Events = eventsIn(lines, names.ShortApp(c.App))
		return nil
	})
	slices.Reverse(timeline.Events)
	timeline.Events = timeline.Events[:min(len(timeline.Events), limit)]
	return timeline, err
}

func eventsIn(lines []hostlog.Line, app string) (events []wire.Event) {
	for _, line := range lines {
		switch last := len(events) - 1; {
		case line.Source != "torpor":
		case last >= 0 && events[last].Time.Equal(line.Time):
			// The lines of one note share its time. The later ones may be the app's words, and so name no kind.
			events[last].Text += "\n" + line.Text
		default:
			events = append(events, eventOf(line, app))
		}
	}
	return events
}

// eventOf knows the wording of the host actor's notes.
func eventOf(line hostlog.Line, app string) wire.Event {
	event := wire.Event{Time: line.Time, Kind: "note", Text: line.Text}
	switch text := line.Text; {
	case strings.HasPrefix(text, "awake on build "):
		_, span, _ := strings.Cut(text, " after ")
		span, _, _ = strings.Cut(span, ",")
		took, _ := time.ParseDuration(span) // a line that was cut short is still a wake
		event.Kind, event.Seconds = "wake", took.Seconds()
	case text == "stopped":
		event.Kind = "stop"
	case strings.HasPrefix(text, "switched to build "):
		event.Kind = "swap"
	case strings.HasPrefix(text, app+": "), strings.HasPrefix(text, "the stop is not proven"):
		event.Kind = "failure"
	}
	return event
}
