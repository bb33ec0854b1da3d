package trial

import "math"

// Tally counts the answers that one build gave to clients.
type Tally struct{ Answers, Errors uint64 }

const (
	// fewestErrors is the least number of errors that can fail a build, whatever their share.
	fewestErrors = 3
	// unknownRate stands for the share of a build that has answered nobody, and leastRate is the lowest that is believed.
	unknownRate, leastRate = 0.05, 0.01
	// A share is clearly higher if it is so by margin, and by sigmas standard deviations.
	margin, sigmas = 0.05, 4
)

// Worse reports whether t has clearly more server errors than before. With no answers it never has.
func (t Tally) Worse(before Tally) bool {
	rate := unknownRate
	if before.Answers > 0 {
		// A short record without errors does not show that there are none.
		rate = max(float64(before.Errors+1)/float64(before.Answers+2), leastRate)
	}
	answers, excess := float64(t.Answers), float64(t.Errors)-float64(t.Answers)*rate
	return t.Errors >= fewestErrors && excess >= answers*margin && excess > sigmas*math.Sqrt(answers*rate*(1-rate))
}
