package rollout

import (
	"testing"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/state"
)

func TestAnUnusedBuildOutlivesAJumpOfTheWallClock(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	unused := &state.Build{ID: buildid.Parse("unused"), UnusedSince: start}
	unused.Config.Data.Retention = time.Hour
	previous, current := &state.Build{ID: buildid.Parse("previous")}, &state.Build{ID: buildid.Parse("current")}
	app := state.App{Name: "default/notes", Build: current.ID, Previous: previous.ID, Builds: []buildid.ID{unused.ID, previous.ID, current.ID}}
	now, err := state.Restore(func(yield func(state.Record, error) bool) {
		for _, record := range []state.Record{app, unused, previous, current} {
			yield(record, nil)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	for passed, want := range map[time.Duration]bool{time.Minute: false, time.Hour: true} {
		due, err := collectionIsDue(now, state.CollectBuilds{App: app.Name}, start.AddDate(1, 0, 0), start.Add(passed))
		if due != want || err != nil {
			t.Errorf("after %s the build goes: %t, %v", passed, due, err)
		}
	}
}
