package state

// checkSuspects follows every command that a test carries out.
func (l *ledger) checkSuspects() {
	l.t.Helper()
	suspect := l.Suspects()
	for c := range l.Claims("") {
		if bar, _ := l.Denial(c); !suspect(c) && (bar != "" && !c.Leaving() || l.Start(c, true).Withheld) {
			l.t.Fatalf("%s cannot wake, and is no suspect", c.Name)
		}
	}
}
