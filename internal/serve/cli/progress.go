package cli

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	redrawEvery = 100 * time.Millisecond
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
	return c.animate(func() string { return fmt.Sprintf("%s... %s", label, time.Since(start).Truncate(time.Second)) })
}

// transfer shows a progress bar for total bytes. Any goroutine may call update.
func (c *console) transfer(label string, total int64) (update func(done int64), stop func()) {
	var done atomic.Int64
	return done.Store, c.animate(func() string { return bar(label, done.Load(), total) })
}

func bar(label string, done, total int64) string {
	const width = 24
	done = min(done, total)
	filled := width
	if total > 0 {
		filled = int(done * width / total)
	}
	return fmt.Sprintf("%s [%-*s] %s of %s", label, width, strings.Repeat("=", filled), size(done), size(total))
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
