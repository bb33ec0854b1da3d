package ageclock

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// machine has the true time, and a wall clock that is off by an error.
type machine struct {
	t     *testing.T
	truth time.Time
	error time.Duration
	reckoning
}

func newMachine(t *testing.T) *machine {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	return &machine{t: t, truth: start, reckoning: reckoning{Boot: "a", Sure: start, Claimed: start}}
}

func (m *machine) run(length time.Duration) {
	for range length / time.Minute {
		m.truth = m.truth.Add(time.Minute)
		m.reckoning = m.at(m.Boot, m.Uptime+time.Minute, m.truth.Add(m.error))
	}
}

func (m *machine) reboot(off time.Duration) {
	m.truth = m.truth.Add(off)
	m.reckoning = m.at(m.Boot+"a", 0, m.truth.Add(m.error))
}

// leads checks by how much the clock is ahead of the true time.
func (m *machine) leads(when string, least, most time.Duration) {
	m.t.Helper()
	if lead := m.Sure.Sub(m.truth); lead < least || lead > most {
		m.t.Errorf("%s the clock leads by %s, want %s to %s", when, lead, least, most)
	}
}

func TestAJumpAheadIsNotFollowedEvenAcrossAReboot(t *testing.T) {
	m := newMachine(t)
	m.run(30 * day)
	m.leads("before the jump", 0, 0)
	m.error = year
	m.run(3 * day)
	m.reboot(0)
	m.run(3 * day)
	m.leads("six days after the jump", 0, 2*time.Hour)
	m.error = 0
	m.run(time.Minute)
	m.leads("once it is put back", 0, 0)
	m.error = year
	m.run(6 * day)
	m.leads("after a second jump", 0, 2*time.Hour)
}

func TestARebootIsMadeUpForSoonAndALongPauseAfterAWeek(t *testing.T) {
	m := newMachine(t)
	m.reboot(2 * time.Minute)
	m.run(4 * time.Hour)
	m.leads("hours after a reboot", 0, 0)
	m.reboot(year)
	m.run(probation - time.Minute)
	m.leads("within a week of a long pause", -year, day-year)
	m.run(time.Minute)
	m.leads("after that week", 0, 0)
}

func TestAJumpDuringAProbationGetsItsOwn(t *testing.T) {
	m := newMachine(t)
	m.reboot(30 * day)
	m.run(6 * day)
	m.error = year
	m.run(2 * day)
	m.leads("two days after the jump", 0, time.Hour)
}

func TestAMachineThatIsOffEachNightDoesNotFallEverFurtherBehind(t *testing.T) {
	m := newMachine(t)
	for range 200 {
		m.run(day / 2)
		m.reboot(day / 2)
	}
	m.leads("after 200 days", -15*day, 0)
}

func TestWhatWasDatedByAClockFarBehindOutlivesItsCorrection(t *testing.T) {
	m := newMachine(t)
	m.error = -10 * year
	m.run(time.Hour)
	m.error = 0
	m.run(6 * day)
	m.leads("six days after the correction", -10*year, day-10*year)
}

func TestARestartResumesTheSavedClock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "clock.json")
	if err := Open(path, "a", time.Now().Add(-year)).Save(); err != nil {
		t.Fatal(err)
	}
	if lag := time.Since(Open(path, "a", time.Now()).Now()); lag < year-day {
		t.Errorf("after a restart the clock lags by %s, want a year", lag)
	}
	if err := os.WriteFile(path, []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	if lag := time.Since(Open(path, "a", time.Now()).Now()); lag > day {
		t.Errorf("with a damaged file the clock lags by %s", lag)
	}
}
