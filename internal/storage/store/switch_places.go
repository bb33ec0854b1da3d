package store

import (
	"context"
	"errors"
	"sync"

	"torpor/internal/core/fault"
)

var errSwitchClosed = fault.New(fault.Unavailable, "%w", errClosed)

// places holds the stores that a Switch has opened.
type places struct {
	open func(context.Context, Place) (Store, error)

	mu   sync.RWMutex
	byID map[string]*opening // nil once closed
}

// opening is a store that is open, or that one caller is opening.
type opening struct {
	store Store
	over  chan struct{}
}

func (p *places) reach(ctx context.Context, place Place) (Store, error) {
	for {
		if s := p.opened(place.ID); s != nil {
			return s, nil
		}
		o, mine, err := p.join(place.ID)
		if err != nil {
			return nil, err
		}
		if mine {
			return p.fill(ctx, place, o)
		}
		select {
		case <-o.over:
		case <-ctx.Done():
			return nil, fault.New(fault.Unavailable, "wait for the store to open: %w", ended(ctx))
		}
	}
}

func (p *places) opened(id string) Store {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if o := p.byID[id]; o != nil {
		return o.store
	}
	return nil
}

func (p *places) join(id string) (o *opening, mine bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byID == nil {
		return nil, false, errSwitchClosed
	}
	if mine = p.byID[id] == nil; mine {
		p.byID[id] = &opening{over: make(chan struct{})}
	}
	return p.byID[id], mine, nil
}

func (p *places) fill(ctx context.Context, place Place, o *opening) (Store, error) {
	defer close(o.over)
	s, err := p.open(ctx, place)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err != nil:
		delete(p.byID, place.ID)
		if errors.Is(err, ErrNotFound) {
			// A store that cannot be opened must never pass for a missing object.
			err = fault.New(fault.Unavailable, "open the store: %v", err)
		}
		return nil, err
	case p.byID == nil:
		return nil, errors.Join(errSwitchClosed, s.Close())
	}
	o.store = s
	return s, nil
}

func (p *places) close() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, o := range p.byID {
		if o.store != nil {
			err = errors.Join(err, o.store.Close())
		}
	}
	p.byID = nil
	return err
}
