package state

// checkSuspects follows every command that a test carries out.
func (l *ledger) checkSuspects() {
	l.t.Helper()
	suspect := l.Suspects()
	for c := range l.Claims("") {
		if denial, _ := l.Denial(c); !suspect(c) && (denial != "" && !c.Leaving() || l.Start(c, true).Withheld) {
			l.t.Fatalf("%s cannot wake, and is no suspect", c.Name)
		}
	}
}
