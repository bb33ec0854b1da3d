package replica

import (
	"fmt"
	"strings"
)

// problem is why a path is not saved.
type problem struct {
	reason string
	// remedy is set along with hasContent.
	remedy     string
	hasContent bool
}

// report sets or, given no reason, clears the problem of a path. It clears those of the paths below it that are gone.
func (r *Replica) report(name string, p problem) {
	r.mu.Lock()
	old := r.problems[name]
	delete(r.problems, name)
	if p.reason != "" {
		r.problems[name] = p
	}
	for other := range r.problems {
		if strings.HasPrefix(other, name+"/") {
			if _, err := r.lstat(other); vanished(err) {
				delete(r.problems, other)
			}
		}
	}
	r.mu.Unlock()
	if p.reason != "" && p != old {
		r.opts.Observer.Note(Shown(name) + " is not saved: " + p.reason)
	}
}

func (r *Replica) hasProblem(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, found := r.problems[name]
	return found
}

// unreadable returns, under mu, why answers cannot leave though rounds succeed, or nil.
func (r *Replica) unreadable() error {
	first := ""
	for name, p := range r.problems {
		if p.hasContent && !r.patterns.trails(name) && (first == "" || name < first) {
			first = name
		}
	}
	if first == "" {
		return nil
	}
	return fmt.Errorf("%q is not saved, because %s; %s, remove it, or name it in [data] exclude", Shown(first), r.problems[first].reason, r.problems[first].remedy)
}
