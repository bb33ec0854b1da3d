package room

import "time"

const (
	// A host is measured every weighEvery while it is young, and afterwards every oldEvery.
	weighEvery = time.Second
	oldEvery   = 10 * time.Second
	// idleShare keeps measuring to a small part of one core, however many hosts there are.
	idleShare = 50
)

// weigh measures the hosts that are due. It goes on for as long as any is awake.
func (r *Room) weigh() {
	began := time.Now()
	due := map[*Seat]Tenant{}
	r.mu.Lock()
	for s := range r.seated {
		if s.tenant != nil && (began.Sub(s.since) < oldEvery || began.Sub(s.measured) >= oldEvery) {
			due[s] = s.tenant
		}
	}
	r.mu.Unlock()

	found := make(map[*Seat]int64, len(due))
	for s, tenant := range due {
		found[s] = tenant.Memory()
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	for s, memory := range found {
		if _, seated := r.seated[s]; seated && memory > 0 {
			r.memory += memory - s.memory
			s.memory, s.measured, r.usual[s.app] = memory, began, memory
		}
	}
	r.settle()
	if r.weighed = len(r.seated) > 0; r.weighed {
		time.AfterFunc(max(weighEvery, idleShare*time.Since(began)), r.weigh)
	}
}
