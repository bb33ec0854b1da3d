package state

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/queue"
)

// keptOperations is how many finished operations are remembered.
const keptOperations = 1000

// Operation is a queue.Operation as a Record.
type Operation struct{ *queue.Operation }

func (s *State) putOperation(op queue.Operation) {
	key, onHost := numberKey(op.ID), op.Incarnation+"/"+numberKey(op.ID)
	s.operations.put(key, Operation{&op})
	if op.Live() {
		s.liveOperations.put(onHost, &op)
	} else {
		s.liveOperations.remove(onHost)
	}
}

// Operation returns a live operation, or one that ended lately.
func (s *State) Operation(id uint64) (queue.Operation, error) {
	op, ok := s.operations.get(numberKey(id))
	if !ok {
		return queue.Operation{}, fault.New(fault.NotFound, "there is no operation %d; see: torpor op list --all", id)
	}
	return *op.Operation, nil
}

// Operations yields the remembered operations, oldest first.
func (s *State) Operations() iter.Seq[queue.Operation] {
	return func(yield func(queue.Operation) bool) {
		for op := range s.operations.all() {
			if !yield(*op.Operation) {
				return
			}
		}
	}
}

// LiveOperations yields the operations that are not over, host by host.
func (s *State) LiveOperations() iter.Seq[queue.Operation] {
	return func(yield func(queue.Operation) bool) {
		for op := range s.liveOperations.all() {
			if !yield(*op) {
				return
			}
		}
	}
}

// OperationsOn returns a host's live operations, oldest first.
func (s *State) OperationsOn(c *claim.Claim) (ops []queue.Operation) {
	for op := range s.liveOperations.from(c.Incarnation + "/") {
		if op.Incarnation != c.Incarnation {
			break
		}
		ops = append(ops, *op)
	}
	return ops
}

// OperationByKey returns the operation that a command with the given key made, if it made one.
func (s *State) OperationByKey(key string) (queue.Operation, bool) {
	for op := range s.Operations() {
		if op.Key == key && key != "" {
			return op, true
		}
	}
	return queue.Operation{}, false
}

// HostOf names the host that an operation is on.
func HostOf(op queue.Operation) HostRef { return HostRef{Name: op.Host, Incarnation: op.Incarnation} }

func (tx *txn) enqueue(c *claim.Claim, op queue.Operation) queue.Operation {
	tx.meta.Operations++
	op.ID, op.Host, op.Incarnation, op.App, op.State, op.CreatedAt = tx.meta.Operations, c.Name, c.Incarnation, c.App, queue.Waiting, tx.now
	tx.putOperation(op)
	return op
}

func (tx *txn) setOperationState(op queue.Operation, to queue.State, code string) {
	op.State, op.Code = to, code
	tx.putOperation(op)
	tx.betaStepMoved(op)
}

func (tx *txn) end(op queue.Operation, end queue.State, code, message string) {
	op.State, op.Code, op.Message, op.EndedAt = end, code, message, tx.now
	tx.setOperationState(op, end, code)
	tx.stepEnded(op)
	for old := range tx.Operations() {
		if tx.operations.len()-tx.liveOperations.len() <= keptOperations {
			break
		}
		if !old.Live() && old.ID != op.ID {
			tx.operations.remove(numberKey(old.ID))
		}
	}
}

// endOperationsOn ends the operations of a host that is gone.
func (tx *txn) endOperationsOn(c *claim.Claim) {
	for _, op := range tx.OperationsOn(c) {
		if op.Action == queue.Destroy {
			tx.end(op, queue.Done, "", "")
		} else {
			tx.end(op, queue.Cancelled, string(fault.NotFound), "the host was deleted")
		}
	}
}

// Enqueue asks for an operation on an operator's behalf. It starts at once if nothing blocks it.
type Enqueue struct {
	Host   HostRef
	Action queue.Action
	// Key lets the caller find the operation.
	Key             string
	Purge, IfUnused bool
}

func (cmd Enqueue) apply(tx *txn) error {
	c, err := tx.Find(cmd.Host)
	// A repeat may find that its operation has already ended, so ended operations count too.
	if _, repeated := tx.OperationByKey(cmd.Key); err != nil || repeated {
		return err
	}
	switch cmd.Action {
	case queue.Destroy:
		// A refusal comes now rather than at its turn, unless it is only that the host is busy.
		idle := *c
		if !c.Leaving() {
			idle.Transition = nil
		}
		_, err = idle.BeginDelete(cmd.Key, cmd.Purge, cmd.IfUnused)
	case queue.Stop, queue.Start:
		// A stop or a start changes the claim at once, so the later one wins. The queued operation only reports the outcome.
		err = tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) { return c.SetStopped(cmd.Action == queue.Stop) })
	case queue.Restart:
		if c.Leaving() {
			return fault.New(fault.Conflict, "%s is being deleted", c.Name)
		}
		err = tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) { return c.ResetRestarts(), nil })
	default:
		err = fault.New(fault.Invalid, "%.40q cannot be asked for", cmd.Action)
	}
	if err != nil {
		return err
	}
	tx.startOrCancel(tx.enqueue(c, queue.Operation{Action: cmd.Action, Key: cmd.Key, Purge: cmd.Purge, IfUnused: cmd.IfUnused}), tx.load())
	return nil
}

// Advance goes through the queue. It starts each operation whose turn it is, and cancels each that nobody wants.
type Advance struct{}

func (Advance) apply(tx *txn) error {
	tx.closeWindow()
	// One decision may change that on an older operation, as when a destroy cancels a swap.
	for tx.Due() {
		l := tx.load()
		for _, op := range slices.SortedFunc(tx.LiveOperations(), func(a, b queue.Operation) int { return cmp.Compare(a.ID, b.ID) }) {
			if op, err := tx.Operation(op.ID); err == nil && op.State == queue.Waiting {
				tx.startOrCancel(op, l)
			}
		}
	}
	return nil
}

// startOrCancel acts on the decision about a waiting operation.
func (tx *txn) startOrCancel(op queue.Operation, l *load) {
	decision := tx.decide(op, l)
	if decision.Cancel != "" {
		tx.end(op, queue.Cancelled, string(fault.Stale), decision.Cancel)
	}
	if decision != (queue.Decision{}) {
		return
	}
	op.State = queue.Running
	tx.setOperationState(op, op.State, "")
	l.add(op)
	var err error
	if op.Action == queue.Destroy {
		err = tx.change(HostOf(op), func(c claim.Claim) (claim.Claim, error) {
			return c.BeginDelete("destroy-"+numberKey(op.ID), op.Purge, op.IfUnused)
		})
	} else if op.Asked(queue.Watchdog) {
		err = tx.countRestart(op)
	}
	if err != nil {
		tx.end(op, queue.Failed, string(fault.CodeOf(err)), err.Error())
	}
}

// CalledOff is the code of an operation that an operator has cancelled.
const CalledOff = "called-off"

// HasBegun reports whether an operation's work is under way. That of a waiting swap is if a request has woken its host on the build.
func (s *State) HasBegun(op queue.Operation) bool {
	c, err := s.Find(HostOf(op))
	if err != nil || op.State != queue.Waiting || op.Action != queue.Swap || c.Trial == nil {
		return op.Started()
	}
	app, _ := s.apps.get(c.App)
	return c.Trial.Build == cmp.Or(app.Aim(op), app.Wanted(c)) && !s.behindAnother(op, c)
}

func (s *State) behindAnother(op queue.Operation, c *claim.Claim) bool {
	return slices.ContainsFunc(s.OperationsOn(c), func(other queue.Operation) bool {
		return other.ID != op.ID && other.Action == queue.Swap && other.Started()
	})
}

// AlreadyBegun refuses to cancel an operation that its host would carry out regardless.
func AlreadyBegun(op queue.Operation) error {
	next := fmt.Sprint("follow it with: torpor op show ", op.ID)
	if op.Asked(queue.Beta) {
		next = "to take the build back, see: torpor beta cancel " + names.ShortApp(op.App)
	} else if op.Asked(queue.Rollout) {
		next = "to take the build back, see: torpor rollout rollback " + names.ShortApp(op.App)
	}
	return fault.New(fault.Conflict, "the %s of %s has already begun, and cannot be cancelled; %s", op.Action, op.Host, next)
}

// EndOperation reports on an operation. An operation that found no slot on its node goes back to waiting.
type EndOperation struct {
	ID            uint64
	State         queue.State
	Code, Message string
}

func (cmd EndOperation) apply(tx *txn) error {
	op, err := tx.Operation(cmd.ID)
	switch {
	case err != nil:
		return err
	case !op.Live():
		return fault.New(fault.Stale, "operation %d is %s already", op.ID, op.State)
	case op.Action == queue.Destroy && op.Started():
		return fault.New(fault.Conflict, "the delete of %s has already begun, and cannot be cancelled", op.Host)
	case cmd.Code == CalledOff && op.Immediate():
		return fault.New(fault.Conflict, "the %s of %s has already begun: it took effect when it was asked for; see: torpor host show %[2]s", op.Action, op.Host)
	case cmd.Code == CalledOff && tx.HasRolloutRules() && tx.HasBegun(op):
		return AlreadyBegun(op)
	case cmd.State == queue.AwaitingHealth && op.Started():
		tx.setOperationState(op, cmd.State, "")
	case cmd.State == queue.Waiting && op.Started():
		tx.setOperationState(op, cmd.State, queue.Capacity)
	case cmd.State == queue.Cancelled, op.Started() && (cmd.State == queue.Done || cmd.State == queue.Failed):
		tx.end(op, cmd.State, cmd.Code, cmd.Message)
	default:
		return fault.New(fault.Stale, "operation %d is %s, so it cannot become %.40q", op.ID, op.State, cmd.State)
	}
	return nil
}
