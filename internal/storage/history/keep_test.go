package history

import (
	"maps"
	"testing"

	"torpor/internal/core/claim"
)

func TestAKeptPointOutlastsItsRetentionAndItsEpoch(t *testing.T) {
	w := newWriter(t, newMemory())
	kept := claim.Position{Epoch: 1, Round: 2}
	var want contents
	for range 4 {
		w.file("f", noise(w.rng, 10))
		w.save()
		if w.Position == kept {
			want = maps.Clone(w.folder)
		}
	}
	w.markLive("first")
	// The second tidy meets the bases that the first has made.
	ageAndTidy := func() {
		t.Helper()
		for range 2 {
			w.now = w.now.Add(2 * week)
			policy := w.policy(week)
			policy.Keep = []claim.Position{kept}
			tidied, err := w.h.Tidy(t.Context(), policy)
			ok(t, err)
			if !tidied.Next.IsZero() && !tidied.Next.After(w.now) {
				t.Errorf("the next tidy is due at once, at %s", tidied.Next)
			}
			point, err := w.h.Load(t.Context(), kept)
			ok(t, err)
			wantRestored(t, point, want)
		}
	}
	ageAndTidy()
	w.wantPoints("1.4", "1.2")

	w.begin(2)
	w.save()
	w.markLive("restore")
	ageAndTidy()

	w.tidy(week)
	w.wantPoints("2.1")
}
