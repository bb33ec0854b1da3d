package state

import (
	"slices"
	"time"

	"torpor/internal/core/fault"
)

// Call identifies one proposal of one node, however often it is sent.
type Call struct {
	// Node is the id of the proposer. With none, the command is sent only once.
	Node   string
	Number uint64
	// Floor is the lowest number that the proposer still waits for.
	Floor uint64
}

// Caller is what is remembered of a node's proposals.
type Caller struct {
	Node     string
	Floor    uint64
	Outcomes []Outcome
}

// Outcome is how a call ended. It has no code if it succeeded.
type Outcome struct {
	Number  uint64
	Code    fault.Code
	Message string
}

func (o Outcome) err() error {
	if o.Code == "" {
		return nil
	}
	return fault.New(o.Code, "%s", o.Message)
}

// NextCall returns a number above all that a node has used.
func (s *State) NextCall(node string) uint64 {
	caller, _ := s.callers.get(node)
	next := caller.Floor + 1
	for _, outcome := range caller.Outcomes {
		next = max(next, outcome.Number+1)
	}
	return next
}

// OutcomeOf returns how a call ended, if it is in the log and its proposer may still wait for it.
func (s *State) OutcomeOf(call Call) (Outcome, bool) {
	caller, _ := s.callers.get(call.Node)
	if i := slices.IndexFunc(caller.Outcomes, func(o Outcome) bool { return o.Number == call.Number }); i >= 0 {
		return caller.Outcomes[i], true
	}
	return Outcome{}, false
}

// ApplyOnce is Apply for a command that may be in the log twice, or arrive after
// its proposer has gone on. A repeat gets the first outcome, and changes nothing.
func (s *State) ApplyOnce(index uint64, now time.Time, call Call, cmd Command) (*State, Changes, error) {
	if call.Node == "" {
		return s.Apply(index, now, cmd)
	}
	if s.removed.has(call.Node) {
		// Its calls are forgotten, so a repeat cannot be told from a first.
		return s.at(index), Changes{}, fault.New(fault.Stale, "the change came from a node that has been removed")
	}
	caller, _ := s.callers.get(call.Node)
	if call.Number < caller.Floor {
		return s.at(index), Changes{}, fault.New(fault.Stale, "the change came after its proposer had given it up")
	}
	if first, repeat := s.OutcomeOf(call); repeat {
		return s.at(index), Changes{}, first.err()
	}
	next, changes, err := s.Apply(index, now, cmd)
	if next.removed.has(call.Node) {
		return next, changes, err
	}
	outcome := Outcome{Number: call.Number, Code: fault.CodeOf(err)}
	if err != nil {
		outcome.Message = err.Error()
	}
	floor := max(caller.Floor, call.Floor)
	outcomes := slices.DeleteFunc(slices.Clone(caller.Outcomes), func(o Outcome) bool { return o.Number < floor })
	next.callers.put(call.Node, Caller{Node: call.Node, Floor: floor, Outcomes: append(outcomes, outcome)})
	return next, changes, err
}
