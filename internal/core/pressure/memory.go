// Package pressure decides which host is the cause when a node runs short of memory or disk.
package pressure

// Resident is the memory of one awake host, in bytes.
type Resident struct {
	// Now is the latest reading, and First the first of this wake.
	Now, First int64
	// Declared is the host's own [limits] memory, or zero.
	Declared int64
	InUse    bool
}

// Memory is what a node knows of its hosts' memory.
type Memory struct {
	Limit int64
	// Hosts leaves out those that are stopping.
	Hosts []Resident
	// Waiting is set if a wake waits for a slot, and AnyIdle if some host could be put to sleep.
	Waiting, AnyIdle bool
}

// Suspect returns the size below which no host is ever the cause.
func Suspect(limit int64) int64 { return limit / 8 }

// Cause returns the index of the host that must end before any neighbour sleeps, if there is one.
func (m Memory) Cause() (index int, found bool) {
	var total, most int64
	for _, host := range m.Hosts {
		total += host.Now
	}
	if total <= m.Limit || len(m.Hosts) == 1 && !m.Waiting {
		return 0, false
	}
	for i, host := range m.Hosts {
		if weight := m.weight(host); weight > most {
			index, most = i, weight
		}
	}
	return index, most > 0
}

// weight ranks the hosts that may be the cause, and is zero for the others.
func (m Memory) weight(host Resident) int64 {
	growth := host.Now - host.First
	switch {
	case host.Now <= host.Declared:
		return 0
	case host.Now > m.Limit:
		// No number of sleeping neighbours would be enough.
		return host.Now
	case !host.InUse:
		return 0
	case host.Now > m.Limit/2 && growth >= host.First:
		return growth
	case !m.AnyIdle && growth >= max(Suspect(m.Limit), host.First/2):
		return growth
	}
	return 0
}

// Typical returns what the host's size says of its app's other hosts. Growth beyond double may be a leak of its own.
func (r Resident) Typical() int64 { return min(r.Now, 2*r.First) }
