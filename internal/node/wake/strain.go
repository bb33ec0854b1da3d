package wake

import (
	"cmp"
	"fmt"
	"maps"
	"sync"
	"time"

	"torpor/internal/core/config"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/pressure"
	"torpor/internal/core/state"
	"torpor/internal/machine/wait"
)

// strainEvery is the pause between two looks at the limits that hold a host back and do not end it.
const strainEvery = 5 * time.Second

// strains has the time at which each host was last held back by each such limit.
type strains struct {
	mu   sync.Mutex
	last map[strain]time.Time
}

type strain struct {
	host    state.HostRef
	problem string
}

// note reports whether the strain is news.
func (s *strains) note(of strain) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetOld()
	if s.last == nil {
		s.last = map[strain]time.Time{}
	}
	_, known := s.last[of]
	s.last[of] = time.Now()
	return !known
}

func (s *strains) forgetOld() {
	maps.DeleteFunc(s.last, func(_ strain, at time.Time) bool { return time.Since(at) >= lifecycle.LingerFor })
}

// AtLimits returns the problem of each host that its limit on processes or on the CPU has lately held back. The former comes first.
func (l *Launcher) AtLimits() map[state.HostRef]string {
	l.strains.mu.Lock()
	defer l.strains.mu.Unlock()
	l.strains.forgetOld()
	problems := map[state.HostRef]string{}
	for of := range l.strains.last {
		if problems[of.host] != pressure.ProcessLimit {
			problems[of.host] = of.problem
		}
	}
	return problems
}

// watchStrain looks until the run stops.
func (r *Run) watchStrain() {
	throttling := pressure.Throttling{Since: time.Now()}
	for wait.Sleep(r.alive, strainEvery) == nil {
		if r.freezes.Load()%2 == 1 {
			throttling.Since = throttling.Since.Add(strainEvery)
			continue
		}
		if r.forkWasRefused() || r.tree.FullOfProcesses() {
			r.noteProcessLimit()
		}
		if r.config.Limits.CPU == 0 {
			continue
		}
		var held bool
		throttling, held = throttling.Next(time.Now(), r.tree.Throttled())
		if held {
			r.noteStrain(pressure.CPULimit, fmt.Sprintf("the app is slowed by [limits] cpu (%g)", float64(r.config.Limits.CPU)/1000))
		}
	}
}

// forkWasRefused reports whether that has happened since the last call.
func (r *Run) forkWasRefused() bool {
	refused := r.tree.RefusedForks()
	return refused > 0 && r.refusedForks.Swap(refused) < refused
}

func (r *Run) noteProcessLimit() {
	limit := cmp.Or(r.config.Limits.Processes, config.DefaultProcesses)
	r.noteStrain(pressure.ProcessLimit, fmt.Sprintf("the app has reached [limits] processes (%d), at which new processes and threads are refused", limit))
}

func (r *Run) noteStrain(problem, text string) {
	if r.strains.note(strain{host: r.ref(), problem: problem}) {
		r.log.Warn("host is at a limit", "host", r.name, "problem", problem)
		r.Timeline.Note(text)
	}
}
