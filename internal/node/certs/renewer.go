package certs

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"torpor/internal/core/issuance"
	"torpor/internal/machine/wait"
)

const (
	// surveyEvery is how often the edge on duty lists the stored certificates, and dutyLasts how long the others leave that to it.
	surveyEvery = time.Hour
	dutyLasts   = 2 * surveyEvery
	// A round attends to at most roundSize certificates, roundWidth at a time.
	roundSize  = 256
	roundWidth = 8
	// recheckPause is how soon a renewal that waits looks whether the operator has ended the wait.
	recheckPause = 10 * time.Minute
	// lapsedPause is how soon a lapsed certificate is read again, since a visitor may have caused a new one.
	lapsedPause = 24 * time.Hour
)

// duty names the edge that renews the certificates of all hosts. Two edges may both
// take it for an hour, which costs only questions: each order has its own lock.
type duty struct {
	Edge  string    `json:"edge"`
	Until time.Time `json:"until"`
}

// plan is what the renewer knows of one name.
type plan struct {
	name string
	// stored has no key or chain. It is zero until a valid certificate is read.
	stored  issued
	renewal issuance.Renewal
	// next is when the plan needs attention, and pause the wait after the last error of the cluster's.
	next  time.Time
	pause time.Duration
}

// renewer renews certificates with one timer for them all, whether or not their hosts have visitors.
// Every edge attends to the wildcards and to what it has just ordered, and the edge on duty to all.
type renewer struct {
	*Ordered
	// noted has a value if a plan was added since the last round.
	noted chan struct{}

	mu sync.Mutex
	// plans are replaced and never changed, so a round can tell that one was replaced meanwhile.
	plans map[string]*plan
}

func newRenewer(o *Ordered) *renewer {
	r := &renewer{Ordered: o, noted: make(chan struct{}, 1), plans: map[string]*plan{}}
	for _, name := range o.cfg.DNS.Wildcards {
		r.plans[name] = &plan{name: name}
	}
	return r
}

// note says that name has a new certificate in the store.
func (r *renewer) note(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.plans[name] = &plan{name: name}
	wait.Signal(r.noted)
}

func (r *renewer) run(ctx context.Context) {
	var nextSurvey time.Time
	var pause time.Duration
	for ctx.Err() == nil {
		if !time.Now().Before(nextSurvey) {
			if err := r.survey(ctx); err != nil {
				r.cache.warn("could not list the certificates to renew", "", err)
				pause = longer(pause)
				nextSurvey = time.Now().Add(pause)
			} else {
				pause = 0
				nextSurvey = time.Now().Add(surveyEvery)
			}
		}
		due, idle := r.due(time.Now(), nextSurvey)
		var round errgroup.Group
		round.SetLimit(roundWidth)
		for _, p := range due {
			round.Go(func() error {
				r.replace(p, r.attend(ctx, *p))
				return nil
			})
		}
		_ = round.Wait() // no task returns an error
		if len(due) == 0 {
			_ = wait.For(ctx, r.noted, idle) // the loop ends with ctx
		}
	}
}

// longer returns the pause after one more error of the store or the leader.
func longer(pause time.Duration) time.Duration { return min(max(2*pause, time.Second), recheckPause) }

// survey takes the duty if no other edge has it, and sets which names this edge attends to.
func (r *renewer) survey(ctx context.Context) error {
	var current duty
	if err := r.vault.getJSON(ctx, dutyKey, &current); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	now := time.Now()
	if current.Edge != r.cfg.ID && issuance.Ahead(current.Until, now) {
		r.mu.Lock()
		defer r.mu.Unlock()
		maps.DeleteFunc(r.plans, func(name string, _ *plan) bool { return !issuance.IsWildcard(name) })
		return nil
	}
	names, err := r.vault.list(ctx, hostsFolder)
	if err != nil {
		return err
	}
	r.mu.Lock()
	for _, name := range names {
		if r.plans[name] == nil {
			r.plans[name] = &plan{name: name}
		}
	}
	r.mu.Unlock()
	return r.vault.putJSON(ctx, dutyKey, duty{Edge: r.cfg.ID, Until: now.Add(dutyLasts)})
}

// due returns the plans that need attention, the first to expire first, and how long the others can wait.
func (r *renewer) due(now, next time.Time) (due []*plan, idle time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.plans {
		if !p.next.After(now) {
			due = append(due, p)
		} else if p.next.Before(next) {
			next = p.next
		}
	}
	slices.SortFunc(due, func(a, b *plan) int { return a.stored.Until.Compare(b.stored.Until) })
	// Each call looks at every plan, so with many plans the calls are further apart.
	least := min(time.Duration(len(r.plans))*time.Millisecond, time.Minute)
	return due[:min(len(due), roundSize)], max(next.Sub(now), least)
}

// replace puts next in the place of old, or removes old if next is nil. A plan that was noted meanwhile stays.
func (r *renewer) replace(old, next *plan) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.plans[old.name] != old:
	case next == nil:
		delete(r.plans, old.name)
	default:
		r.plans[old.name] = next
	}
}

// attend takes a plan's next step, and returns nil if the name needs no certificate any more.
func (r *renewer) attend(ctx context.Context, p plan) *plan {
	if !r.wants(p.name) || ctx.Err() != nil {
		return nil
	}
	err := r.step(ctx, &p)
	if err == nil {
		p.pause = 0
		return &p
	}
	if waiting, ok := errors.AsType[waitError](err); ok {
		p.next = time.Now().Add(min(time.Until(waiting.Until), recheckPause))
		return &p
	}
	if ctx.Err() == nil {
		r.cache.warn("could not renew a certificate", p.name, err)
	}
	p.pause = longer(p.pause)
	p.next = time.Now().Add(p.pause)
	return &p
}

func (r *renewer) step(ctx context.Context, p *plan) error {
	switch now := time.Now(); {
	case !p.stored.Valid(now):
		return r.read(ctx, p)
	case !now.Before(p.renewal.Ask):
		window, err := r.authority.window(ctx, p.stored)
		if err != nil && ctx.Err() == nil {
			r.cache.warn("could not ask the authority when to renew a certificate", p.name, err)
		}
		p.renewal = p.renewal.Advised(window, time.Now())
	case !now.Before(p.renewal.At):
		got, err := r.order(ctx, p.name, p.stored)
		r.adopt(p, got)
		return err
	}
	p.next = p.renewal.Next()
	return nil
}

// read finds the stored certificate. A wildcard that has none is ordered, but a host's waits for a visitor.
func (r *renewer) read(ctx context.Context, p *plan) error {
	got, err := r.load(ctx, p.name)
	if err == nil && !got.Valid(time.Now()) && issuance.IsWildcard(p.name) {
		got, err = r.order(ctx, p.name, got)
	}
	p.stored = issued{}
	p.next = time.Now().Add(lapsedPause)
	r.adopt(p, got)
	return err
}

// adopt plans the renewal of got, if it is valid, and has the edge serve it.
func (r *renewer) adopt(p *plan, got issued) {
	now := time.Now()
	if !got.Valid(now) {
		return
	}
	r.cache.offer(p.name, got)
	p.stored = got
	p.stored.cert = nil
	p.renewal = issuance.PlanRenewal(got.serial, got.Life, now)
	p.next = p.renewal.Next()
}

func (r *renewer) expiries() (times []time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.plans {
		if !p.stored.Until.IsZero() && r.wants(p.name) {
			times = append(times, p.stored.Until)
		}
	}
	return times
}
