package service

import (
	"fmt"
	"testing"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/serve/wire"
	"torpor/internal/storage/history"
)

func second(n int64) time.Time { return time.Unix(1_900_000_000+n, 0) }

func listed(epoch, round uint64, at int64, cause string) history.Listed {
	return history.Listed{Position: claim.Position{Epoch: epoch, Round: round}, Time: second(at), Cause: cause, Began: second(at)}
}

func TestAPageOfPointsBeginsWithTheChosenOne(t *testing.T) {
	points := []history.Listed{listed(2, 1, 50, "wake"), listed(1, 4, 40, "create"), listed(1, 3, 30, "create"), listed(1, 2, 30, "create"), listed(1, 1, 10, "create")}
	for _, c := range []struct {
		choice wire.PointChoice
		want   string
	}{
		{wire.PointChoice{}, "< [2.1 1.4] >1.3"},
		{wire.PointChoice{At: new(second(40))}, "<2.1 [1.4 1.3] >1.2"},
		{wire.PointChoice{At: new(second(40).Add(-time.Millisecond))}, "<2.1 [1.3 1.2] >1.1"},
		{wire.PointChoice{Point: "1.2"}, "<1.4 [1.2 1.1] >"},
		{wire.PointChoice{At: new(second(9))}, "<1.2 [] >"},
	} {
		first, err := indexOfChoice("a.test", points, c.choice)
		page := pageOfPoints(points, first, 2)
		var ids []string
		for _, point := range page.Points {
			ids = append(ids, point.ID)
		}
		if got := fmt.Sprintf("<%s %s >%s", page.Newer, ids, page.Older); err != nil || got != c.want || page.Total != 5 || page.Oldest.ID != "1.1" {
			t.Errorf("%+v gives %s of %d (%v), want %s", c.choice, got, page.Total, err, c.want)
		}
	}
}

func TestOnlyTheLastRestoreIsOfferedForUndoAndOnlyWhileWhatItReplacedIsKept(t *testing.T) {
	older := []history.Listed{listed(2, 7, 30, "restore"), listed(2, 6, 29, "restore"), listed(1, 9, 10, "create")}
	for name, c := range map[string]struct {
		points    []history.Listed
		keptSince int64
		want      string
	}{
		"no restore":                        {older[2:], 0, ""},
		"after a failed attempt and a move": {append([]history.Listed{listed(5, 1, 50, "move"), listed(4, 1, 40, "restore")}, older...), 0, "2.7"},
		"past the retention":                {older, 30, ""},
		"with nothing before it":            {older[:2], 0, ""},
		"under an epoch that is not live":   {append([]history.Listed{{Position: claim.Position{Epoch: 3, Round: 1}}}, older...), 0, ""},
	} {
		var got string
		if last := lastRestore(c.points, second(c.keptSince)); last != nil {
			got = last.Replaced.ID
		}
		if got != c.want {
			t.Errorf("%s: undo goes to %q, want %q", name, got, c.want)
		}
	}
}
