package upkeep

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/fault"
)

func TestWindowsAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"2:00-5:00": "02:00-05:00", " Sat, Sunday  02:00–05:00 ": "sat,sun 02:00-05:00", "fri-mon 22:00-01:00": "mon,fri,sat,sun 22:00-01:00",
		"mon-sun 00:00-24:00": "00:00-24:00", "tues 23:30-00:00": "tue 23:30-24:00",
	} {
		if w, err := ParseWindow(text); err != nil || w.String() != want {
			t.Errorf("%q gives %q, %v", text, w, err)
		}
	}
	for _, text := range []string{"", "mon", "02:00", "2-5", "02:00-02:00", "24:00-01:00", "02:00-25:00", "02:60-03:00", "s 02:00-03:00", "mon- 02:00-03:00", "2:00pm-3:00pm"} {
		if _, err := ParseWindow(text); fault.CodeOf(err) != fault.Invalid || !strings.Contains(err.Error(), fmt.Sprintf("%q", text)) {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestEveryWindowIsReadBackFromItsText(t *testing.T) {
	for days := uint32(1); days <= everyDay; days++ {
		for _, from := range []time.Duration{0, 90 * time.Minute, day - time.Minute} {
			for _, to := range []time.Duration{from + time.Minute, day, from + day - time.Minute} {
				want := Window{days, from, to}
				if got, err := ParseWindow(want.String()); got != want {
					t.Fatalf("%q gives %#v, %v, want %#v", want, got, err, want)
				}
			}
		}
	}
}

func TestWindowsFollowTheWallClockOfTheirZone(t *testing.T) {
	// Berlin's clocks go from 02:00 to 03:00 on 29 March 2026, and from 03:00 to 02:00 on 25 October. Times here are UTC.
	const layout = "2006 01-02 15:04"
	for name, test := range map[string]struct{ zone, windows, now, opens, closes string }{
		"at its first moment":      {"UTC", "02:00-05:00", "01-05 02:00", "01-05 02:00", "01-05 05:00"},
		"at its end":               {"UTC", "02:00-05:00", "01-05 05:00", "01-06 02:00", "01-06 05:00"},
		"past midnight":            {"UTC", "sun 22:00-01:00", "01-05 00:30", "01-04 22:00", "01-05 01:00"},
		"the nearer of two":        {"UTC", "sat 02:00-03:00;wed 04:00-05:00", "01-05 00:00", "01-07 04:00", "01-07 05:00"},
		"on another date than UTC": {"Pacific/Auckland", "mon 02:00-05:00", "01-04 14:00", "01-04 13:00", "01-04 16:00"},
		"shortened in spring":      {"Europe/Berlin", "01:00-04:00", "03-29 01:30", "03-29 00:00", "03-29 02:00"},
		"opening in the gap":       {"Europe/Berlin", "02:30-04:00", "03-29 00:00", "03-29 01:00", "03-29 02:00"},
		"skipped in spring":        {"Europe/Berlin", "sun 02:10-02:50", "03-23 00:00", "04-05 00:10", "04-05 00:50"},
		"lengthened in autumn":     {"Europe/Berlin", "01:00-04:00", "10-25 02:30", "10-24 23:00", "10-25 03:00"},
		"not repeated in autumn":   {"Europe/Berlin", "02:10-02:50", "10-25 01:20", "10-26 01:10", "10-26 01:50"},
	} {
		p := Policy{Zone: test.zone}
		for text := range strings.SplitSeq(test.windows, ";") {
			w, _ := ParseWindow(text)
			p.Windows = append(p.Windows, w)
		}
		now, _ := time.Parse(layout, "2026 "+test.now)
		opens, closes, err := p.Window(now)
		if err != nil || opens.UTC().Format(layout) != "2026 "+test.opens || closes.UTC().Format(layout) != "2026 "+test.closes {
			t.Errorf("%s: from %s to %s, %v", name, opens.UTC(), closes.UTC(), err)
		}
		if until, _ := p.OpenUntil(now); until.Equal(closes) != (test.opens <= test.now) || until.IsZero() != (test.opens > test.now) {
			t.Errorf("%s: open until %s", name, until)
		}
	}
}

func TestAPolicyThatCannotWorkIsRefusedByCause(t *testing.T) {
	if err := Default.Check(); err != nil {
		t.Error(err)
	}
	for cause, spoil := range map[string]func(*Policy){
		"Mars/Base":   func(p *Policy) { p.Zone = "Mars/Base" },
		"sometimes":   func(p *Policy) { p.Drift = "sometimes" },
		"windows":     func(p *Policy) { p.Windows = make([]Window, maxWindows+1) },
		"concurrency": func(p *Policy) { p.Concurrency = 0 },
		"budget":      func(p *Policy) { p.Budget = -1 },
		"period":      func(p *Policy) { p.BudgetPeriod = 0 },
	} {
		p := Default
		spoil(&p)
		if err := p.Check(); fault.CodeOf(err) != fault.Invalid || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", cause, err)
		}
	}
}

func TestARestartCountsAgainstTheBudgetForOnePeriod(t *testing.T) {
	now := time.Unix(1_700_000_000, 0)
	restarts := []time.Time{now.Add(-time.Hour), now.Add(time.Second - time.Hour), now}
	want := slices.Clone(restarts)
	if got := Default.Spent(restarts, now); !slices.Equal(got, want[1:]) || !slices.Equal(restarts, want) {
		t.Errorf("got %v of %v", got, restarts)
	}
}
