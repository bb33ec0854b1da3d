package service

import (
	"context"
	"fmt"
	"strconv"

	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/serve/wire"
)

// enqueue queues an operation under a fresh key, and unless it is detached waits for the outcome.
func (s *Service) enqueue(ctx context.Context, cmd state.Enqueue, detach bool) error {
	cmd.Key = ident.New()
	after, err := s.Cluster.Propose(ctx, cmd)
	if err != nil || detach {
		return err
	}
	op, err := s.awaitOperation(ctx, after, cmd.Key)
	if err == nil && op.State != queue.Done && op.ID != 0 {
		err = failureOf(op)
	}
	return err
}

func failureOf(op queue.Operation) error {
	if op.Code == state.CalledOff {
		return fault.New(fault.Conflict, "an operator cancelled the %s of %s", op.Action, op.Host)
	}
	return fault.New(fault.Code(op.Code), "%s", op.Message)
}

// awaitSwap waits for the swap that a command queued under key, if it queued one. A host that sleeps needs none.
func (s *Service) awaitSwap(ctx context.Context, after *state.State, key string, detach bool) error {
	if detach {
		return nil
	}
	op, err := s.awaitOperation(ctx, after, key)
	if err == nil && op.State == queue.Failed {
		err = fault.New(fault.DeployFailed, "the change is recorded, but %s failed with it (%s)\n%s", op.Host, op.Code, op.Message)
	} else if op.Code == state.CalledOff {
		err = fmt.Errorf("the change is recorded, but %w", failureOf(op))
	}
	return err
}

// awaitOperation returns the zero value if there is no operation with the key.
func (s *Service) awaitOperation(ctx context.Context, after *state.State, key string) (queue.Operation, error) {
	op, queued := after.OperationByKey(key)
	if !queued {
		return op, nil
	}
	var forgotten error
	_, err := s.Cluster.Await(ctx, func(now *state.State) bool {
		op, forgotten = now.Operation(op.ID)
		return !op.Live()
	})
	if err == nil {
		return op, forgotten
	}
	why := string(op.State)
	if view := operationView(op, s.Cluster.State().Decider()); view.Blocker != nil {
		why += ", because " + view.Blocker.Message
	}
	return op, fault.New(fault.Timeout, "the %s of %s is still %s, and continues; see: torpor op show %d", op.Action, op.Host, why, op.ID)
}

func operationView(op queue.Operation, decide func(queue.Operation) queue.Decision) wire.Operation {
	view := wire.Operation{
		ID: strconv.FormatUint(op.ID, 10), Host: op.Host, App: names.ShortApp(op.App), Action: string(op.Action), State: string(op.State),
		Rank: op.Rank(), CreatedAt: op.CreatedAt,
	}
	for _, source := range op.Sources {
		view.Sources = append(view.Sources, string(source.Kind))
		if source.Kind == queue.Watchdog || source.Kind == queue.Maintenance {
			view.Cause = source.ID
		}
	}
	if len(op.Sources) == 0 {
		view.Sources = []string{"manual"}
	}
	// A failure's message may contain the app's output, which belongs in the host's log.
	if op.State == queue.Cancelled {
		view.Message = op.Message
	}
	if !op.Live() {
		view.Reason, view.EndedAt = op.Code, &op.EndedAt
	} else if op.State == queue.Waiting {
		view.Blocker = (*wire.Blocker)(decide(op).Blocker)
	}
	return view
}

// Operations implements api.Backend.
func (s *Service) Operations(ctx context.Context, query wire.OperationQuery) (list wire.OperationList, err error) {
	if query.Host != "" {
		query.Host, err = names.Host(query.Host)
		if err != nil {
			return list, err
		}
	}
	now := s.Cluster.State()
	decide := now.Decider()
	for op := range now.Operations() {
		wanted := (query.All || op.Live()) && allows(query.Host, op.Host)
		if wanted && grantOf(ctx).ReachesApp(op.App) {
			list.Operations = append(list.Operations, operationView(op, decide))
		}
	}
	return list, nil
}

func (s *Service) findOperation(ctx context.Context, id string) (queue.Operation, error) {
	number, err := strconv.ParseUint(id, 10, 64)
	if err != nil {
		return queue.Operation{}, fault.New(fault.Invalid, "%.40q is not the number of an operation; see: torpor op list", id)
	}
	op, err := s.Cluster.State().Operation(number)
	if err == nil && !grantOf(ctx).ReachesApp(op.App) {
		return queue.Operation{}, grantOf(ctx).Outside()
	}
	return op, err
}

// Operation implements api.Backend.
func (s *Service) Operation(ctx context.Context, id string) (wire.Operation, error) {
	op, err := s.findOperation(ctx, id)
	if err != nil {
		return wire.Operation{}, err
	}
	return operationView(op, s.Cluster.State().Decider()), nil
}

// CancelOperation implements api.Backend.
func (s *Service) CancelOperation(ctx context.Context, id string) (wire.Operation, error) {
	op, err := s.findOperation(ctx, id)
	// The log refuses this too, but not while a member runs the first release.
	if err == nil && !op.Immediate() && s.Cluster.State().HasBegun(op) {
		err = state.AlreadyBegun(op)
	}
	if err == nil && op.State != queue.Cancelled {
		_, err = s.Cluster.Propose(ctx, state.EndOperation{ID: op.ID, State: queue.Cancelled, Code: state.CalledOff, Message: "an operator cancelled it"})
	}
	if err != nil {
		return wire.Operation{}, err
	}
	return s.Operation(ctx, id)
}
