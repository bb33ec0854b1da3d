package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"torpor/internal/machine/wait"
	"torpor/internal/serve/client"
)

const (
	redrawEvery = 100 * time.Millisecond
	pollEvery   = 250 * time.Millisecond
	// Wrapping is off while the line is drawn, so that a narrow terminal does not scroll.
	drawLine  = "\r\x1b[K\x1b[?7l%s\x1b[?7h"
	eraseLine = "\r\x1b[K"
)

// animate keeps a status line on the terminal, if there is one, until stop erases it.
func (c *console) animate(line func() string) (stop func()) {
	if !c.canDraw {
		return func() {}
	}
	quit := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		ticker := time.NewTicker(redrawEvery)
		defer ticker.Stop()
		for {
			// Progress is decoration, so a failure to draw it fails nothing.
			_, _ = fmt.Fprintf(c.stderr, drawLine, visible(line(), ""))
			select {
			case <-ticker.C:
			case <-quit:
				_, _ = io.WriteString(c.stderr, eraseLine)
				return
			}
		}
	})
	return func() {
		close(quit)
		drawing.Wait()
	}
}

// busy shows label and the time that has passed.
func (c *console) busy(label string) (stop func()) {
	start := time.Now()
	return c.animate(func() string { return elapsed(label, start) })
}

func elapsed(label string, start time.Time) string {
	return fmt.Sprintf("%s... %s", label, time.Since(start).Truncate(time.Second))
}

// follow is like busy, and adds the phase of a move, and a progress bar whenever the node is moving the host's data.
func (c *console) follow(ctx context.Context, node *client.Client, label, host string) (stop func()) {
	return c.watch(ctx, label, func(ctx context.Context) string {
		h, _ := node.Host(ctx, host) // a failed poll only hides the bar
		if t := h.Replication.Transfer; t != nil && t.Total > 0 {
			return progressBar(label+": "+t.Action, t.Done, t.Total)
		}
		if h.Phase != "" {
			return label + ": " + h.Phase
		}
		return ""
	})
}

// watch is like busy, but shows the line that poll last returned unless that is empty.
func (c *console) watch(ctx context.Context, label string, poll func(context.Context) string) (stop func()) {
	if !c.canDraw {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var latest atomic.Pointer[string]
	latest.Store(new(""))
	var polling sync.WaitGroup
	polling.Go(func() {
		for wait.Sleep(ctx, pollEvery) == nil {
			latest.Store(new(poll(ctx)))
		}
	})
	start := time.Now()
	erase := c.animate(func() string { return cmp.Or(*latest.Load(), elapsed(label, start)) })
	return func() {
		cancel()
		polling.Wait()
		erase()
	}
}

// transfer shows a progress bar for total bytes. Any goroutine may call update.
func (c *console) transfer(label string, total int64) (update func(done int64), stop func()) {
	var done atomic.Int64
	return done.Store, c.animate(func() string { return progressBar(label, done.Load(), total) })
}

func progressBar(label string, done, total int64) string {
	const width = 24
	done = min(done, total)
	filled := width
	if total > 0 {
		filled = int(done * width / total)
	}
	return fmt.Sprintf("%s [%-*s] %s of %s", label, width, strings.Repeat("=", filled), size(done), size(total))
}
