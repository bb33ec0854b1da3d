package state

// RolloutRules is the number by which a node announces that it has the present rules for retries, rollbacks,
// cancels and the failure book. It lies between the kinds of command and the numbers of added fields.
const RolloutRules uint32 = 1 << 30

// HasRolloutRules reports whether every member has announced RolloutRules. The first release applies the same
// commands by other rules, and all members must reach the same state, so its rules stand until it has left.
// The answer is part of the state, and so a replay of the log finds the same.
func (s *State) HasRolloutRules() bool {
	_, someLack := s.memberWithout(RolloutRules)
	return !someLack
}
