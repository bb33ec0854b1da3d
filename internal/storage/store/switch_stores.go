package store

import (
	"context"
	"errors"
	"sync"

	"torpor/internal/core/fault"
)

var errSwitchClosed = fault.New(fault.Unavailable, "%w", errClosed)

// openStores has the stores that a Switch has opened.
type openStores struct {
	open func(context.Context, Place) (Store, error)

	mu   sync.RWMutex
	byID map[string]*opening // nil once closed
}

// opening is a store that is open, or that one caller is opening.
type opening struct {
	store Store
	done  chan struct{} // closed once the open has succeeded or failed
}

func (p *openStores) get(ctx context.Context, place Place) (Store, error) {
	for {
		if s := p.opened(place.ID); s != nil {
			return s, nil
		}
		o, mine, err := p.join(place.ID)
		if err != nil {
			return nil, err
		}
		if mine {
			return p.finishOpening(ctx, place, o)
		}
		select {
		case <-o.done:
		case <-ctx.Done():
			return nil, fault.New(fault.Unavailable, "wait for the store to open: %w", contextError(ctx))
		}
	}
}

func (p *openStores) opened(id string) Store {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if o := p.byID[id]; o != nil {
		return o.store
	}
	return nil
}

// join returns the opening of a store. If mine is set, the opening is new, and the caller must open the store.
func (p *openStores) join(id string) (o *opening, mine bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byID == nil {
		return nil, false, errSwitchClosed
	}
	mine = p.byID[id] == nil
	if mine {
		p.byID[id] = &opening{done: make(chan struct{})}
	}
	return p.byID[id], mine, nil
}

func (p *openStores) finishOpening(ctx context.Context, place Place, o *opening) (Store, error) {
	defer close(o.done)
	s, err := p.open(ctx, place)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err != nil:
		delete(p.byID, place.ID)
		if errors.Is(err, ErrNotFound) {
			// A store that cannot be opened must never look like a missing object.
			err = fault.New(fault.Unavailable, "open the store: %v", err)
		}
		return nil, err
	case p.byID == nil:
		return nil, errors.Join(errSwitchClosed, s.Close())
	}
	o.store = s
	return s, nil
}

func (p *openStores) close() (err error) {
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
