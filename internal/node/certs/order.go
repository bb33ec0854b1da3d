package certs

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/net/publicsuffix"

	"torpor/internal/core/issuance"
)

const (
	orderTimeout = 3 * time.Minute
	// recordTimeout is how long an edge tries to store what came of an order.
	recordTimeout = time.Minute
)

// maxOrders is how many orders of each rank one edge has in progress. More wait their turn.
var maxOrders = [issuance.Ranks]int{issuance.Renewing: 4, issuance.Untried: 8, issuance.Failing: 2}

// errUnwanted is the answer for a name that is gone, or that another certificate covers.
var errUnwanted = errors.New("the name needs no certificate of its own")

// order gets a certificate in place of old, unless another edge has stored one, or the back-off or the budget forbids it.
func (o *Ordered) order(ctx context.Context, name string, old issued) (issued, error) {
	if !o.wants(name) {
		return issued{}, errUnwanted
	}
	// This first look spares the leader a lock for each handshake of a name that fails.
	attempt, err := o.prepare(ctx, name, old)
	if err != nil {
		return issued{}, err
	}
	leave, err := enter(ctx, o.slots[attempt.Rank()])
	if err != nil {
		return issued{}, err
	}
	defer leave()
	release, err := o.locks.take(ctx, certificateKey(name))
	if err != nil {
		return issued{}, err
	}
	defer release()
	stored, err := o.load(ctx, name)
	if err != nil || stored.Valid(time.Now()) && stored.serial != old.serial {
		return stored, err
	}
	attempt, err = o.prepare(ctx, name, stored)
	if err != nil {
		return issued{}, err
	}
	if err := o.admit(ctx, attempt); err != nil {
		return issued{}, err
	}
	return o.try(ctx, attempt, stored)
}

// enter waits for a slot.
func enter(ctx context.Context, slots chan struct{}) (leave func(), err error) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// prepare reads the name's back-off, and returns a waitError while that lasts.
func (o *Ordered) prepare(ctx context.Context, name string, old issued) (issuance.Attempt, error) {
	host := strings.TrimPrefix(name, issuance.WildcardPrefix)
	domain, _ := publicsuffix.EffectiveTLDPlusOne(host) // a name of one label is its own domain
	attempt := issuance.Attempt{Name: name, Domain: cmp.Or(domain, host), Owner: o.owner(name)}
	if err := o.vault.getJSON(ctx, failureKey(name), &attempt.Failure); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return attempt, err
	}
	now := time.Now()
	if old.Valid(now) {
		attempt.Replaces = old.Life
	}
	if next := attempt.Failure.NextTry(now); next.After(now) {
		return attempt, waitError{issuance.Wait{Until: next, Reason: attempt.Failure.Error}}
	}
	return attempt, nil
}

// admit takes the attempt's share of the budget, or returns a waitError.
func (o *Ordered) admit(ctx context.Context, attempt issuance.Attempt) error {
	var wait issuance.Wait
	err := o.changeBudget(ctx, func(budget issuance.Budget, now time.Time) (issuance.Budget, bool) {
		wait = budget.Admit(attempt, o.cfg.Limits, now)
		return budget.Spend(attempt, o.cfg.Limits, now), wait.Until.IsZero()
	})
	if err != nil || wait.Until.IsZero() {
		return err
	}
	o.cfg.Metrics.deferred.Inc()
	if attempt.Failure.Name == "" {
		o.cfg.Log.Warn("the order of a certificate is put off", "host", attempt.Name, "reason", wait.Reason, "until", wait.Until)
	}
	return cmp.Or(o.vault.putJSON(ctx, failureKey(attempt.Name), attempt.Deferred(wait, time.Now())), error(waitError{wait}))
}

// changeBudget stores what change returns, if it also returns true. The budget is locked meanwhile.
func (o *Ordered) changeBudget(ctx context.Context, change func(issuance.Budget, time.Time) (issuance.Budget, bool)) error {
	leave, err := enter(ctx, o.budgeting)
	if err != nil {
		return err
	}
	defer leave()
	release, err := o.locks.take(ctx, budgetKey)
	if err != nil {
		return err
	}
	defer release()
	var budget issuance.Budget
	if err := o.vault.getJSON(ctx, budgetKey, &budget); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	budget, changed := change(budget, time.Now())
	if !changed {
		return nil
	}
	return o.vault.putJSON(ctx, budgetKey, budget)
}

// try makes the attempt and records its result. The caller has the name's lock.
func (o *Ordered) try(ctx context.Context, attempt issuance.Attempt, old issued) (issued, error) {
	timeout := orderTimeout
	if issuance.IsWildcard(attempt.Name) {
		timeout += 2 * o.cfg.DNS.Timeout // to add the record, and for it to show
	}
	ordering, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	bundle, result, err := o.authority.attempt(ordering, attempt, old)
	// A shutdown is not the name's fault.
	if bundle == nil && result.Invalid == 0 {
		err = cmp.Or(err, ctx.Err())
	}
	var fresh issued
	if bundle != nil {
		fresh, err = o.recordIssued(ctx, attempt, bundle)
	} else if err == nil {
		err = o.recordFailed(ctx, attempt, result)
	}
	return fresh, cmp.Or(err, o.finish(ctx, attempt, result))
}

// finish gives the budget back what the attempt did not use. It outlasts a short outage, since
// each attempt that one ends would otherwise cost the domain a certificate of its week.
func (o *Ordered) finish(ctx context.Context, attempt issuance.Attempt, result issuance.Result) error {
	// It keeps ctx, so that a shutdown does not wait for the budget's lock.
	return persist(ctx, func(context.Context) error {
		return o.changeBudget(ctx, func(budget issuance.Budget, now time.Time) (issuance.Budget, bool) {
			return budget.Finish(attempt, result, o.cfg.Limits, now), true
		})
	})
}

// recordIssued may return the certificate beside an error, if it could not be stored.
func (o *Ordered) recordIssued(ctx context.Context, attempt issuance.Attempt, bundle []byte) (issued, error) {
	fresh, err := parseBundle(bundle, attempt.Name)
	if err != nil {
		return issued{}, err
	}
	o.cfg.Metrics.ok.Inc()
	o.cfg.Log.Info("certificate issued", "host", attempt.Name, "expires", fresh.Until)
	defer o.renewer.note(attempt.Name)
	return fresh, persist(ctx, func(ctx context.Context) error {
		// The key and the chain are one object, so that no crash or race can separate them.
		if err := o.vault.put(ctx, certificateKey(attempt.Name), bundle); err != nil || attempt.Failure.Name == "" {
			return err
		}
		return o.vault.delete(ctx, failureKey(attempt.Name))
	})
}

func (o *Ordered) recordFailed(ctx context.Context, attempt issuance.Attempt, result issuance.Result) error {
	now := time.Now()
	failure := attempt.Failed(result, now)
	wait := issuance.Wait{Until: failure.NextTry(now), Reason: failure.Error}
	o.cfg.Metrics.failed.Inc()
	o.cfg.Log.Warn("could not order a certificate", "host", attempt.Name, "error", failure.Error, "next_try", wait.Until)
	err := persist(ctx, func(ctx context.Context) error { return o.vault.putJSON(ctx, failureKey(attempt.Name), failure) })
	return cmp.Or(err, error(waitError{wait}))
}

// persist repeats write while it fails, since what is lost costs another order. A shutdown leaves it one try.
func persist(ctx context.Context, write func(context.Context) error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		return struct{}{}, write(context.WithoutCancel(ctx))
	}, backoff.WithMaxElapsedTime(recordTimeout))
	return err
}
