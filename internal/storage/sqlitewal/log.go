package sqlitewal

import (
	"errors"
	"io"
	"maps"
	"slices"
)

// Log follows one WAL file through its generations.
type Log struct {
	file   io.ReaderAt
	header header
	// last is the newest transaction that was read. It has no frames if there was none.
	last commit
	// pages has the place of each page's newest content in this generation.
	pages map[uint32]int64
}

// Open reads nothing yet.
func Open(file io.ReaderAt) *Log { return &Log{file: file} }

// Changes gathers where a database may differ from what was read of it earlier.
type Changes struct {
	// Pages has the offsets of pages, each with its length.
	Pages map[int64]int64
	// Least is the smallest size that a transaction gave the database, or zero.
	Least int64
}

// Add notes a page.
func (c *Changes) Add(page uint32, pageSize int64) {
	if c.Pages == nil {
		c.Pages = map[int64]int64{}
	}
	offset := int64(page-1) * pageSize
	c.Pages[offset] = max(c.Pages[offset], pageSize)
}

func (c *Changes) addCommit(tx commit, pageSize int64) {
	for _, f := range tx.frames {
		c.Add(f.page, pageSize)
	}
	if size := int64(tx.pages) * pageSize; c.Least == 0 || size < c.Least {
		c.Least = size
	}
}

// Progress says how much a call of Follow could see of what happened since the last one.
type Progress int

const (
	// Continued means that the WAL is in the same generation, so every transaction was seen.
	Continued Progress = iota
	// RestartedOnce means that there was one restart, and that the old generation was read to its end.
	RestartedOnce
	// Restarted means that transactions before the present generation may have gone unseen. So it is at first sight.
	Restarted
)

// Follow reads on to the newest transaction, and adds to changes every page that it finds written or withdrawn.
func (l *Log) Follow(changes *Changes) (Progress, error) {
	now, err := readHeader(l.file)
	if err != nil {
		return Restarted, err
	}
	progress := Continued
	if now != l.header || !now.valid() {
		progress, err = l.finishGeneration(&now, changes)
		if err != nil {
			return Restarted, err
		}
	} else if intact, _, err := l.readOn(changes); intact || err != nil {
		return Continued, err
	}
	l.Withdraw(changes)
	l.header, l.last, l.pages = now, commit{}, map[uint32]int64{}
	if now.valid() {
		_, _, err = l.readOn(changes)
	}
	return progress, err
}

// readOn starts at the last transaction, and reports whether that is still there.
// A writer that dies after its last frame has not committed, and the next one writes over it.
func (l *Log) readOn(changes *Changes) (intact, atEnd bool, err error) {
	from, known := l.header.start(), l.last.end
	intact = l.last.frames == nil
	if !intact {
		from = l.last.start
	}
	atEnd, err = l.header.scan(l.file, from, func(tx commit) {
		if !intact && tx.end == known {
			intact = true
			return
		}
		changes.addCommit(tx, l.header.pageSize())
		if intact {
			l.last = tx
			for _, f := range tx.frames {
				l.pages[f.page] = f.at
			}
		}
	})
	return intact, atEnd, err
}

// finishGeneration reads what is left of the old generation behind the new one.
func (l *Log) finishGeneration(next *header, changes *Changes) (Progress, error) {
	if l.last.frames == nil || !next.follows(&l.header) {
		return Restarted, nil
	}
	from := l.last.start.offset
	intact, atEnd, err := l.readOn(changes)
	// A tail that runs to the end of the file may have been cut off there. The new
	// generation grows from the start, so it has not reached the tail while the first frame is still old.
	if err != nil || !intact || atEnd || !l.header.hasFrameAt(l.file, from) {
		return Restarted, err
	}
	return RestartedOnce, nil
}

// Withdraw adds the generation's pages to changes. When it ends, nothing but a
// look at the main file tells whether a checkpoint has copied them.
func (l *Log) Withdraw(changes *Changes) {
	for page := range l.pages {
		changes.Add(page, l.header.pageSize())
	}
}

// HasCommits reports whether the generation has a transaction.
func (l *Log) HasCommits() bool { return l != nil && l.last.frames != nil }

// Generation tells generations apart, also those of different files. It is zero if there is none.
func (l *Log) Generation() [8]byte { return l.header.salts() }

// Stale reports whether the WAL has restarted since Follow, so that its pages may have been overwritten.
func (l *Log) Stale() bool {
	now, err := readHeader(l.file)
	return err != nil || now != l.header
}

// Pages returns the numbers of the generation's pages, in order.
func (l *Log) Pages() []uint32 { return slices.Sorted(maps.Keys(l.pages)) }

// Size returns the length of the database as of the newest transaction.
func (l *Log) Size() int64 { return int64(l.last.pages) * l.header.pageSize() }

// Over returns the database as of the newest transaction: the WAL's pages over those of main.
// wal must have the log's content. The result is valid until the next Follow.
func (l *Log) Over(main, wal io.ReaderAt) io.ReaderAt { return &merged{log: l, main: main, wal: wal} }

type merged struct {
	log       *Log
	main, wal io.ReaderAt
}

// ReadAt gives zeros for what neither file has, as SQLite does.
func (m *merged) ReadAt(buf []byte, offset int64) (int, error) {
	size := m.log.header.pageSize()
	inWAL := func(offset int64) (int64, bool) {
		at, found := m.log.pages[uint32(offset/size+1)]
		return at + offset%size, found
	}
	for done := int64(0); done < int64(len(buf)); {
		start := offset + done
		end := start - start%size + size
		from, at := m.main, start
		if place, found := inWAL(start); found {
			from, at = m.wal, place
		}
		for from == m.main && end < offset+int64(len(buf)) {
			if _, found := inWAL(end); found {
				break
			}
			end += size
		}
		part := buf[done:min(end-offset, int64(len(buf)))]
		n, err := from.ReadAt(part, at)
		if err != nil && !errors.Is(err, io.EOF) {
			return int(done), err
		}
		clear(part[n:])
		done += int64(len(part))
	}
	return len(buf), nil
}
