package upkeep

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/calendar"
	"torpor/internal/core/fault"
)

const (
	day      = 24 * time.Hour
	everyDay = 1<<7 - 1
)

// Window is a span on the wall clock that comes back each week.
type Window struct {
	// Days has a bit for each time.Weekday on which it opens.
	Days uint32
	// From and To count from that day's midnight. To may be in the next day.
	From, To time.Duration
}

// ParseWindow reads a window such as "02:00-05:00", "sat,sun 02:00-05:00" or "mon-fri 22:00-01:00".
func ParseWindow(text string) (Window, error) {
	words := strings.Fields(strings.NewReplacer("–", "-", ",", " ").Replace(strings.ToLower(text)))
	bad := fault.New(fault.Invalid, `%.80q is not a window; write one like "02:00-05:00", "sat,sun 02:00-05:00" or "mon-fri 22:00-01:00"`, text)
	if len(words) == 0 {
		return Window{}, bad
	}
	from, to, _ := strings.Cut(words[len(words)-1], "-")
	w := Window{From: timeOfDay(from), To: timeOfDay(to)}
	if w.From < 0 || w.From == day || w.To < 0 || w.From == w.To {
		return Window{}, bad
	}
	if w.To < w.From {
		w.To += day
	}
	for _, word := range words[:len(words)-1] {
		days := daysOf(word)
		w.Days |= days
		if days == 0 {
			return Window{}, bad
		}
	}
	if w.Days == 0 {
		w.Days = everyDay
	}
	return w, nil
}

// timeOfDay is negative for text that is not a time of day.
func timeOfDay(text string) time.Duration {
	if text == "24:00" {
		return day
	}
	t, err := time.Parse("15:04", text)
	if err != nil {
		return -1
	}
	return time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute
}

var dayNames = []string{"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"}

// daysOf reads a day or a range of days. It is zero for text that is neither.
func daysOf(text string) (days uint32) {
	number := func(name string) int {
		return slices.IndexFunc(dayNames, func(full string) bool { return len(name) >= 3 && strings.HasPrefix(full, name) })
	}
	from, to, ranged := strings.Cut(text, "-")
	first, last := number(from), number(from)
	if ranged {
		last = number(to)
	}
	if first < 0 || last < 0 {
		return 0
	}
	for d := first; d != last; d = (d + 1) % 7 {
		days |= 1 << d
	}
	return days | 1<<last
}

// String returns text that ParseWindow reads as w.
func (w Window) String() string {
	clock := func(d time.Duration) string { return fmt.Sprintf("%02d:%02d", d/time.Hour, d%time.Hour/time.Minute) }
	to := w.To
	if to > day {
		to -= day
	}
	var days []string
	for i := 1; i <= 7 && w.Days != everyDay; i++ {
		if w.Days&(1<<(i%7)) != 0 {
			days = append(days, dayNames[i%7][:3])
		}
	}
	return strings.TrimSpace(strings.Join(days, ",") + " " + clock(w.From) + "-" + clock(to))
}

// Window returns the window that is open now, or else the next. Both times are zero if the policy has none.
func (p Policy) Window(now time.Time) (opens, closes time.Time, err error) {
	zone, err := calendar.Zone(p.Zone)
	if err != nil {
		return opens, closes, err
	}
	today := calendar.Wall(now, zone).Truncate(day)
	// The clocks may skip one week's window whole.
	for ahead := range 16 {
		midnight := today.Add(time.Duration(ahead-1) * day)
		for _, w := range p.Windows {
			from, to := calendar.Instant(midnight.Add(w.From), zone), calendar.Instant(midnight.Add(w.To), zone)
			onThatDay := w.Days&(1<<midnight.Weekday()) != 0
			notOver := to.After(now) && to.After(from)
			earliest := opens.IsZero() || from.Before(opens)
			if onThatDay && notOver && earliest {
				opens, closes = from, to
			}
		}
	}
	return opens, closes, nil
}

// OpenUntil returns when the window that is open now closes, or the zero time if none is.
func (p Policy) OpenUntil(now time.Time) (time.Time, error) {
	opens, closes, err := p.Window(now)
	if opens.After(now) {
		return time.Time{}, err
	}
	return closes, err
}
