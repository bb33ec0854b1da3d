package admission

// Connect counts a request against its host's limit on connections: while admit runs, and then
// until the ticket from admit is returned or cut. Past the limit it fails with a *Refusal.
func (l *Limiter) Connect(host string, admit func() (*Ticket, error)) (*Ticket, error) {
	if !l.takeConnection(host) {
		return nil, overLimit(ReasonHostConnections)
	}
	ticket, err := admit()
	if err != nil {
		l.releaseConnection(host)
		return nil, err
	}
	ticket.mu.Lock()
	defer ticket.mu.Unlock()
	if ticket.left {
		l.releaseConnection(host)
	} else {
		ticket.countedFor = host
	}
	return ticket, nil
}

func (l *Limiter) takeConnection(host string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.connections[host] >= l.limits.Connections {
		return false
	}
	l.connections[host]++
	return true
}

func (l *Limiter) releaseConnection(host string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.connections[host]--
	if l.connections[host] == 0 {
		delete(l.connections, host)
	}
}
