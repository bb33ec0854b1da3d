package hostlog

import (
	"cmp"
	"container/heap"
	"context"
	"iter"
	"path/filepath"
	"time"
)

const (
	// windowBytes is what all segments of a merge together keep of their files, and maxWindow what one does.
	windowBytes = 8 << 20
	maxWindow   = 64 << 10

	cutNotice  = "earlier lines were dropped (limit: --max-log-size)"
	goneNotice = "lines were dropped before they could be read: the log outgrew --max-log-size, or the host left the node"
)

// merge reads many logs as one, in the order of time.
type merge struct {
	segments []*segment
}

// gaps says which lines that are no longer on the disk get a notice.
type gaps int

const (
	// noGaps is for a tail, which asks for no certain line.
	noGaps gaps = iota
	// cutGaps are lines that a rotation may have dropped.
	cutGaps
	// knownGaps is for logs that are known to have had a line at the time from which they are read.
	knownGaps
)

// merge finds each log's lines from its given time on. Those after until are left to the feed.
func (f *Feed) merge(ctx context.Context, logs iter.Seq2[Origin, time.Time], until time.Time, report gaps) (*merge, error) {
	f.awaitWrites()
	m := &merge{}
	for origin, from := range logs {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		segments, err := segmentsOf(origin)
		if err != nil {
			m.add(&segment{origin: origin, next: until, notice: noticeOf(err)})
			continue
		}
		m.noteGap(origin, segments, from, report)
		now := f.now()
		for _, s := range segments {
			s.next = until
			// A time after now is from before the clock was set back, so the feed does not have its line.
			s.end = s.back(func(at time.Time) bool { return at.After(until) && at.Before(now) })
			if !from.IsZero() {
				s.start = s.back(func(at time.Time) bool { return !at.Before(from) })
			}
			s.shrink()
			m.add(s)
		}
	}
	for _, s := range m.segments {
		s.share = min(windowBytes/int64(len(m.segments)), maxWindow)
	}
	return m, nil
}

func (m *merge) add(s *segment) {
	if s.start < s.end || s.notice != "" {
		s.order = len(m.segments)
		m.segments = append(m.segments, s)
	}
}

func (m *merge) noteGap(origin Origin, segments []*segment, from time.Time, report gaps) {
	var oldest time.Time
	if len(segments) > 0 {
		oldest, _ = time.Parse(timeLayout, string(segments[0].file.first[:])) // a damaged time shows no gap
	}
	switch {
	case report == knownGaps && (len(segments) == 0 || oldest.After(from)):
		m.add(&segment{origin: origin, next: from, notice: goneNotice})
	case report == cutGaps && oldest.After(from) && wasCut(origin.Dir):
		m.add(&segment{origin: origin, next: oldest.Add(-tick), notice: cutNotice})
	}
}

func wasCut(dir string) bool { return exists(filepath.Join(dir, cutFile)) }

// keepNewest drops all but the newest lines, and returns how many the merge will give.
func (m *merge) keepNewest(ctx context.Context, tail int) (count int, err error) {
	// Each segment grows from its end toward its floor. ahead is where its next line begins.
	floors, ahead := make([]int64, len(m.segments)), make([]int64, len(m.segments))
	step := func(s *segment) bool {
		defer s.shrink()
		at, begin, found := s.before(s.start, floors[s.order])
		if found {
			s.next, ahead[s.order] = at, begin
		}
		return found
	}
	newest := queue{direction: -1}
	for _, s := range m.segments {
		floors[s.order], s.start = s.start, s.end
		if step(s) {
			heap.Push(&newest, s)
		}
	}
	for ; count < tail && newest.Len() > 0 && ctx.Err() == nil; count++ {
		s := newest.segments[0]
		s.start = ahead[s.order]
		newest.advance(step(s))
	}
	for _, s := range m.segments {
		if s.notice != "" {
			count++
		}
	}
	return count, ctx.Err()
}

// lines yields the merge's lines, oldest first.
func (m *merge) lines(yield func(HostLine) bool) {
	peek := func(s *segment) bool {
		defer s.shrink()
		line, size := s.first()
		if size > 0 {
			s.next = line.Time
		}
		return size > 0 || s.notice != ""
	}
	oldest := queue{direction: 1}
	for _, s := range m.segments {
		if peek(s) {
			heap.Push(&oldest, s)
		}
	}
	for oldest.Len() > 0 {
		s := oldest.segments[0]
		line, size := s.first()
		if size == 0 {
			line = Line{Time: s.next, Source: ownSource, Text: s.notice}
		}
		s.start += size
		if !yield(HostLine{Time: line.Time, Host: s.origin.Host, Source: line.Source, Text: line.Text}) {
			return
		}
		oldest.advance(size > 0 && peek(s))
	}
}

// queue is a heap of segments by the time of their next line: oldest first with direction 1, newest first with -1.
type queue struct {
	segments  []*segment
	direction int
}

// advance puts the first segment in its new place if it has more lines, and otherwise drops it.
func (q *queue) advance(more bool) {
	if more {
		heap.Fix(q, 0)
	} else {
		heap.Pop(q)
	}
}

func (q *queue) Len() int      { return len(q.segments) }
func (q *queue) Swap(i, j int) { q.segments[i], q.segments[j] = q.segments[j], q.segments[i] }
func (q *queue) Push(s any)    { q.segments = append(q.segments, s.(*segment)) }

func (q *queue) Less(i, j int) bool {
	a, b := q.segments[i], q.segments[j]
	return q.direction*cmp.Or(a.next.Compare(b.next), a.order-b.order) < 0
}

func (q *queue) Pop() any {
	last := q.segments[len(q.segments)-1]
	q.segments = q.segments[:len(q.segments)-1]
	return last
}
