package wake

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"

	"torpor/internal/core/config"
	"torpor/internal/core/lifecycle"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/paging"
	"torpor/internal/machine/process"
	"torpor/internal/machine/wait"
)

const (
	// saveFrozen bounds the save that follows a freeze, and refreezeAfter is the pause after one that failed.
	saveFrozen    = 5 * time.Second
	refreezeAfter = 5 * time.Second
	// slowStart is the start above which an app hibernates by default.
	slowStart = 200 * time.Millisecond
	// keptWorkingSets is for how many further thaws the pages of one busy spell are fetched ahead.
	keptWorkingSets = 3
)

// Pause is a freeze of a run that serves. None of its methods blocks: a request that comes before the thaw waits in the app's socket.
type Pause struct {
	run    *Run
	cancel context.CancelFunc
	// hibernate delivers the one order to hibernate.
	hibernate chan lifecycle.Hibernate
	thawed    chan struct{}
}

// Freeze pauses the run's processes, until Thaw or the run's stop.
func (r *Run) Freeze() *Pause {
	frozen, cancel := context.WithCancel(r.alive)
	p := &Pause{run: r, cancel: cancel, hibernate: make(chan lifecycle.Hibernate, 1), thawed: make(chan struct{})}
	r.freezes.Add(1)
	go func() {
		defer close(p.thawed)
		for p.stayFrozen(frozen) != nil && frozen.Err() == nil {
			_ = wait.Sleep(frozen, refreezeAfter) // the loop checks frozen
		}
	}()
	return p
}

// Hibernate may be called once. The run reports HibernationDone.
func (p *Pause) Hibernate(order lifecycle.Hibernate) { p.hibernate <- order }

// Thaw returns a channel that is closed once the processes run.
func (p *Pause) Thaw() <-chan struct{} {
	p.cancel()
	p.run.freezes.Add(1)
	return p.thawed
}

// stayFrozen lets the app run on if its data cannot be saved, since the cause may be a lock that the app has taken.
func (p *Pause) stayFrozen(frozen context.Context) error {
	r := p.run
	if err := r.freezer.Freeze(frozen); err != nil {
		return err
	}
	defer func() {
		if err := r.freezer.Thaw(); err != nil {
			r.Timeline.Note("could not thaw the app: " + err.Error())
		}
	}()
	saving, cancel := context.WithTimeout(frozen, saveFrozen)
	defer cancel()
	if err := r.attached.Save(saving); err != nil {
		return err
	}
	select {
	case <-frozen.Done():
		return nil
	case order := <-p.hibernate:
		r.hibernate(frozen, order)
		return nil
	}
}

// hibernate returns when the freeze ends, with the app's memory on its way back.
func (r *Run) hibernate(frozen context.Context, order lifecycle.Hibernate) {
	r.metered.Hibernate()
	defer r.metered.Resume()
	var set process.WorkingSet
	before := r.tree.ProportionalMemory()
	if paging.HasSwap() {
		set = r.tree.WorkingSet()
	}
	// A thaw does not wait for the kernel to finish a step.
	go func() {
		note := r.pageOut(frozen, set, before)
		if frozen.Err() == nil {
			r.hibernationNote.Store(&note)
			r.report(lifecycle.HibernationDone{Of: r.turn, Number: order.Number, Busy: r.Busy()})
		}
	}()
	<-frozen.Done()
	if r.alive.Err() != nil || failpoint.Active("no-fetch-ahead", r.name) {
		return
	}
	earlier := r.workingSets.Load()
	if earlier == nil {
		r.workingSets.Store(new([]process.WorkingSet))
		// Until its first thaw an app has all its pages in use, and needs few of them. They come while it runs.
		go set.FetchAhead()
		return
	}
	// Any worker of a pre-forking server may get the request, also one that has had none since the last thaw.
	set.Widest(*earlier).FetchAhead()
	latest := append([]process.WorkingSet{set}, *earlier...)
	latest = latest[:min(len(latest), keptWorkingSets)]
	r.workingSets.Store(&latest)
}

// HibernationNote describes the latest hibernation. It is valid after HibernationDone.
func (r *Run) HibernationNote() string { return *r.hibernationNote.Load() }

// pageOut returns a note for the host's timeline.
func (r *Run) pageOut(ctx context.Context, set process.WorkingSet, before int64) string {
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	if !paging.HasSwap() {
		r.noSwap.Do(func() {
			r.log.Warn("this machine has no swap, so hibernated hosts keep their memory; with swap each would give up nearly all of it",
				"host", r.name, "memory", size(before))
		})
		return fmt.Sprintf("hibernated in memory; swap on this machine would free %s", size(before))
	}
	if err := r.tree.PageOut(ctx, set); err != nil {
		return fmt.Sprintf("hibernated in memory, which it could not give to swap: %v", err)
	}
	return fmt.Sprintf("hibernated, with %s of its %s still in memory", size(r.tree.ProportionalMemory()), size(before))
}

// hibernatesByDefault reports whether the app has started slowly, and leaves its idle time to the node.
func (r *Run) hibernatesByDefault() bool {
	if r.startTook <= slowStart || r.config.Hibernate != 0 || r.config.Idle != config.DefaultIdle {
		return false
	}
	text, err := os.ReadFile(filepath.Join(r.builds.Path(r.build), config.FileName))
	return err == nil && !config.SetsIdle(text)
}

// StreamsHibernate reports whether the run's streams let it hibernate.
func (r *Run) StreamsHibernate() bool { return r.config.HibernateStreams }
