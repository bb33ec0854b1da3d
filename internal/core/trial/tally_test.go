package trial

import "testing"

func TestABuildIsWorseOnlyIfItHasClearlyMoreServerErrors(t *testing.T) {
	clean := Tally{Answers: 1000}
	for name, test := range map[string]struct {
		now, before Tally
		want        bool
	}{
		"silence":                           {Tally{}, clean, false},
		"two errors":                        {Tally{2, 2}, clean, false},
		"nothing but errors":                {Tally{3, 3}, clean, true},
		"nothing but errors, and no record": {Tally{3, 3}, Tally{}, true},
		"a few, against a short record":     {Tally{10, 3}, Tally{Answers: 2}, false},
		"a small share of very many":        {Tally{100_000, 3000}, clean, false},
		"a tenth of many":                   {Tally{1000, 100}, clean, true},
		"as bad as the one before":          {Tally{1000, 520}, Tally{1000, 500}, false},
		"far worse than a bad one":          {Tally{1000, 900}, Tally{1000, 500}, true},
	} {
		if got := test.now.Worse(test.before); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
