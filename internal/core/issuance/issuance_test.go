package issuance

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"
)

var (
	start  = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	limits = Limits{Orders: DefaultOrders, PerDomain: LetsEncryptPerDomain}
	life   = Life{From: start, Until: start.Add(90 * day)}
)

func TestEachRankStopsShortOfWhatIsKeptForThoseBeforeIt(t *testing.T) {
	var budget Budget
	attempts := 0
	for _, step := range []struct {
		attempt Attempt
		orders  int
	}{
		{Attempt{Failure: Failure{Count: 1}}, 120},
		{Attempt{}, 240},
		{Attempt{Replaces: life, Failure: Failure{Count: 1}}, 240},
		{Attempt{Replaces: life}, 300},
	} {
		for budget.Admit(step.attempt, Limits{Orders: DefaultOrders}, start).Until.IsZero() {
			budget = budget.Spend(step.attempt, Limits{Orders: DefaultOrders}, start)
			attempts++
		}
		if got := 2 * attempts; got != step.orders {
			t.Errorf("rank %d stops after %d orders, want %d", step.attempt.Rank(), got, step.orders)
		}
	}
}

func TestTheSmallestBudgetStillAdmitsEveryRank(t *testing.T) {
	wait := Budget{}.Admit(Attempt{Failure: Failure{Count: 1}}, Limits{Orders: 1, PerDomain: 1}, start)
	if !wait.Until.IsZero() {
		t.Errorf("an unused budget asks for %+v", wait)
	}
}

func TestARenewalIgnoresTheLimitsOnNewCertificates(t *testing.T) {
	fresh := Attempt{Name: "a.example.com", Domain: "example.com"}
	renewal := Attempt{Name: "b.example.com", Domain: "example.com", Replaces: life}
	for _, words := range []string{"too many new orders", "too many certificates already issued"} {
		budget := Budget{}.Spend(fresh, limits, start).Finish(fresh, Result{Error: words, Limit: words, Limited: true, Orders: 1}, limits, start)
		if got := budget.Admit(fresh, limits, start).Until; !got.Equal(start.Add(limitedPause)) {
			t.Errorf("after %q a new name waits until %v", words, got)
		}
		if wait := budget.Admit(renewal, limits, start); !wait.Until.IsZero() {
			t.Errorf("after %q a renewal waits: %+v", words, wait)
		}
	}
}

func TestABudgetStaysSmall(t *testing.T) {
	budget := Budget{Domains: map[string]time.Time{}, Names: map[string]NameUse{}}
	soon := start.Add(time.Hour + 123456789)
	for i := range 3 * maxTracked {
		budget.Domains[keyOf(fmt.Sprint(i))] = soon
		budget.Names[keyOf(fmt.Sprint(i))] = NameUse{Full: soon, Refill: nameRefill, Renewable: soon}
	}
	for at, most := range map[time.Time]int{start: 512 << 10, start.Add(day): 512} {
		data, err := json.Marshal(budget.Spend(Attempt{}, limits, at))
		if err != nil || len(data) > most {
			t.Errorf("at %v the budget has %d bytes, want at most %d: %v", at, len(data), most, err)
		}
	}
}

func TestWhatAWrongClockWroteStopsNothing(t *testing.T) {
	far := start.AddDate(1, 0, 0)
	budget := Budget{Orders: far, Paused: far, NewPaused: far, Domains: map[string]time.Time{keyOf(""): far}}
	for _, b := range []Budget{budget, budget.Spend(Attempt{}, limits, start)} {
		if wait := b.Admit(Attempt{}, limits, start); !wait.Until.IsZero() {
			t.Errorf("the budget asks for %+v", wait)
		}
	}
	if next := (Attempt{}).Failed(Result{Invalid: 5}, far).NextTry(start); !next.Equal(start) {
		t.Errorf("the back-off lasts until %v", next)
	}
}

func TestThePauseGrowsToADay(t *testing.T) {
	attempt, now := Attempt{Name: "a.test"}, start
	var pauses []time.Duration
	for range 12 {
		attempt.Failure = attempt.Failed(Result{Error: "no", Invalid: len(attempt.Challenges())}, now)
		next := attempt.Failure.NextTry(now)
		pauses = append(pauses, next.Sub(now)/time.Minute)
		now = next
	}
	// The second is stretched by the limit on an hour's failures.
	if want := []time.Duration{5, 55, 20, 40, 80, 160, 320, 640, 1280, 1440, 1440, 1440}; !slices.Equal(pauses, want) {
		t.Errorf("the pauses are %d minutes, want %d", pauses, want)
	}
	attempt.Replaces = Life{From: start, Until: now.Add(8 * time.Hour)}
	if got := attempt.Failed(Result{}, now).Pause.Sub(now); got != 2*time.Hour {
		t.Errorf("a certificate with 8 hours left waits %v", got)
	}
}

func TestARenewalFallsInTheWindowAndTheAuthorityIsAskedWithinBounds(t *testing.T) {
	window := Window{Start: start.Add(62 * day), End: start.Add(64 * day)}
	hours := map[int]bool{}
	for i := range 100 {
		plan := PlanRenewal(fmt.Sprint(i), life, start).Advised(window, start)
		if plan.At.Before(window.Start) || plan.At.After(window.End) || !plan.Advised(Window{}, start).At.Equal(plan.At) {
			t.Errorf("certificate %d is renewed at %v", i, plan.At)
		}
		hours[plan.At.Hour()] = true
	}
	if len(hours) < 12 {
		t.Errorf("100 renewals fall in %d hours of the day", len(hours))
	}
	for said, want := range map[time.Duration]time.Duration{time.Second: time.Minute, 3 * time.Hour: 3 * time.Hour, week: day} {
		if got := PlanRenewal("a", life, start).Advised(Window{RetryAfter: start.Add(said)}, start).Ask.Sub(start); got != want {
			t.Errorf("after Retry-After %v the next question is in %v, want %v", said, got, want)
		}
	}
}

func TestAWildcardCoversOneLabel(t *testing.T) {
	wildcards := Wildcards{"*.example.com", "*.eu.example.com"}
	for host, want := range map[string]string{
		"a.example.com": "*.example.com", "eu.example.com": "*.example.com", "a.eu.example.com": "*.eu.example.com",
		"example.com": "", "a.b.example.com": "", "a.notexample.com": "", "com": "",
	} {
		if got, covered := wildcards.Covering(host); got != want || covered != (want != "") {
			t.Errorf("%s is covered by %q, want %q", host, got, want)
		}
	}
}
