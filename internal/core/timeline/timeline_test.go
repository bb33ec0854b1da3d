package timeline

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"torpor/internal/core/buildid"
	"torpor/internal/core/lifecycle"
)

var origin = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func at(second int) time.Time { return origin.Add(time.Duration(second) * time.Second) }

func failed(second int, reason lifecycle.Reason) Event {
	return Event{Time: at(second), Node: "a", Kind: Failure, Reason: reason, Text: "why"}
}

func TestNoNumberOfWakesPushesTheLatestFailuresOut(t *testing.T) {
	var events []Event
	for i := range 2 * keptFailures {
		crash := failed(i, lifecycle.Crashed)
		crash.Text = "first" + strings.Repeat("é", failureBytes) + "last"
		events = append(events, crash)
	}
	for i := range 3 * Kept {
		events = append(events, Event{Time: at(100 + i), Node: "a", Kind: Wake})
	}
	kept := Merge(events[Kept:], events[:2*Kept])
	if len(kept) != Kept || !kept[0].Time.Equal(at(keptFailures)) || kept[Kept-1] != events[len(events)-1] {
		t.Fatalf("kept %d events, from %v to %v", len(kept), kept[0].Time, kept[len(kept)-1].Time)
	}
	text := FailuresIn(kept).Last().Message
	if len(text) > failureBytes || !utf8.ValidString(text) || !strings.HasPrefix(text, "first") || !strings.HasSuffix(text, "last") {
		t.Errorf("the failure's %d bytes lack an end, or are too many", len(text))
	}
	if again := Merge(kept, events); !slices.Equal(again, kept) || len(Missing(again, kept)) > 0 {
		t.Error("a second merge changed the timeline")
	}
	if missing := Missing(kept, kept[1:]); !slices.Equal(missing, kept[:1]) {
		t.Errorf("%d events are missing", len(missing))
	}
}

func TestHalfALineCostsOneEvent(t *testing.T) {
	first, torn, last := failed(1, lifecycle.Exited), Encode(failed(2, lifecycle.Exited)), failed(3, lifecycle.Crashed)
	got := Decode(slices.Concat(Encode(first), torn[:len(torn)/2], Encode(last)))
	if !slices.Equal(got, []Event{first, last}) {
		t.Errorf("got %+v", got)
	}
}

func TestAHostIsCrashingWhileItsBuildKeepsDying(t *testing.T) {
	crash := func(second int) Event { return failed(second, lifecycle.Crashed) }
	other := crash(0)
	other.Build = buildid.Start{Revision: 1}
	for name, c := range map[string]struct {
		events []Event
		now    int
		want   bool
	}{
		"never":                     {nil, 0, false},
		"once":                      {[]Event{crash(0)}, 1, false},
		"every 35 s":                {[]Event{crash(0), crash(35), crash(70)}, 104, true},
		"with a failed start after": {[]Event{crash(0), crash(35), failed(36, lifecycle.Exited)}, 40, true},
		"every nine minutes":        {[]Event{crash(0), crash(540)}, 1079, true},
		"every hour":                {[]Event{crash(0), crash(3600)}, 3601, false},
		"no longer":                 {[]Event{crash(0), crash(35)}, 635, false},
		"once on each build":        {[]Event{other, crash(35)}, 36, false},
	} {
		var failures Failures
		for _, event := range c.events {
			failures = FailuresIn(append(failures, event))
		}
		if got := failures.KeepsCrashing(buildid.Start{}, at(c.now)); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
		if failures.KeepsCrashing(other.Build, at(c.now)) {
			t.Errorf("%s: another build is blamed", name)
		}
	}
}

func TestPeriods(t *testing.T) {
	for _, c := range []struct {
		events string
		runs   bool
		want   string
	}{
		{"a:wake a:failure a:stop a:wake", true, "awake 0-2, awake 3-"},
		{"a:wake a:hibernate a:thaw a:swap a:stop a:epoch", false, "awake 0-1, hibernated 1-2, awake 2-4"},
		{"a:failure a:stop", false, ""},
		{"a:wake b:epoch b:wake a:stop", true, "awake 0-1?, awake 2-"},
		{"a:wake a:wake", false, "awake 0-1?, awake 1-9?"},
	} {
		var events []Event
		for i, word := range strings.Fields(c.events) {
			node, kind, _ := strings.Cut(word, ":")
			events = append(events, Event{Time: at(i), Node: node, Kind: Kind(kind)})
		}
		var got []string
		for _, period := range Periods(events, c.runs, at(9)) {
			text := fmt.Sprintf("%s %d-", period.State, period.From.Second())
			if !period.Until.IsZero() {
				text += fmt.Sprint(period.Until.Second())
			}
			if period.Interrupted {
				text += "?"
			}
			got = append(got, text)
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", c.events, got, c.want)
		}
	}
}
