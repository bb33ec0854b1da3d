package upkeep

import (
	"testing"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/verify/fuzzing"
)

func FuzzAWindowIsShownAsItIsReadAndComesRound(f *testing.F) {
	for _, text := range []string{"02:00-05:00", "Sat, Sunday 2:00–24:00", "fri-mon 22:00-00:00", "sun 02:10-02:20", "00:00-24:00"} {
		f.Add(text, uint32(1_774_740_000))
	}
	f.Fuzz(func(t *testing.T, text string, seconds uint32) {
		w, err := ParseWindow(text)
		if err != nil {
			fuzzing.Refusal(t, err, fault.Invalid)
			return
		}
		if again, err := ParseWindow(w.String()); again != w {
			t.Fatalf("%+v is shown as %q, which is read as %+v, %v", w, w, again, err)
		}
		now := time.Unix(int64(seconds), 0)
		opens, closes, err := Policy{Zone: "Europe/Berlin", Windows: []Window{w}}.Window(now)
		if err != nil || !closes.After(now) || !closes.After(opens) || closes.Sub(opens) > day+time.Hour {
			t.Fatalf("at %v, %q is open from %v to %v: %v", now, w, opens, closes, err)
		}
	})
}
