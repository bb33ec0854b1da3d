package history

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"github.com/superfly/ltx"
)

// segment decodes one LTX file from a fetcher's next pieces.
type segment struct {
	ltx.Header
	key     string
	decoder *ltx.Decoder
	// ahead feeds the decoder, and lets a page's header be seen first.
	ahead *bufio.Reader
	// pages counts those read so far.
	pages uint32

	from   *fetcher
	unread int
	data   []byte
	// fetchErr keeps a failure of the store from looking like a malformed file.
	fetchErr error
}

func openSegment(from *fetcher, run []*piece) (*segment, error) {
	s := &segment{key: run[0].in.key, from: from, unread: len(run)}
	s.ahead = bufio.NewReaderSize(s, sizedPageHeader)
	s.decoder = ltx.NewDecoder(s.ahead)
	if err := s.decoder.DecodeHeader(); err != nil {
		return nil, s.explain(err)
	}
	s.Header = s.decoder.Header()
	return s, nil
}

// Read never returns io.EOF, which the decoder would pass on as the end of the
// pages. A whole file has a trailer after them.
func (s *segment) Read(buf []byte) (int, error) {
	for len(s.data) == 0 {
		if s.unread == 0 {
			return 0, io.ErrUnexpectedEOF
		}
		s.unread--
		s.data, s.fetchErr = s.from.next()
		if s.fetchErr != nil {
			s.unread = 0
			return 0, io.ErrUnexpectedEOF
		}
	}
	n := copy(buf, s.data)
	s.data = s.data[n:]
	return n, nil
}

func (s *segment) explain(err error) error {
	if s.fetchErr != nil {
		return s.fetchErr
	}
	return damaged(s.key, "it contains a malformed database segment: %v", err)
}

// eachPage reads the segment to its end. It leaves the decoder unclosed, since
// closing builds an index of all pages, and the pieces' hashes cover every byte.
func (s *segment) eachPage(visit func(number uint32, page []byte) error) error {
	page := make([]byte, s.PageSize)
	for last := uint32(0); ; s.pages++ {
		if err := s.checkStatedSize(); err != nil {
			return err
		}
		var header ltx.PageHeader
		if err := s.decoder.DecodePage(&header, page); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return s.explain(err)
		}
		if header.Pgno <= last || header.Pgno > s.Commit || header.Pgno == s.LockPgno() {
			return damaged(s.key, "a database segment has page %d out of place", header.Pgno)
		}
		last = header.Pgno
		if err := visit(last, page); err != nil {
			return err
		}
	}
	for ; s.unread > 0; s.unread-- {
		if _, err := s.from.next(); err != nil {
			return err
		}
	}
	return nil
}

// sizedPageHeader is the length of a page's header with the size of its compressed data.
const sizedPageHeader = ltx.PageHeaderSize + 4

// checkStatedSize comes before the decoder, which allocates whatever size the next page states.
func (s *segment) checkStatedSize() error {
	next, err := s.ahead.Peek(sizedPageHeader)
	if err != nil {
		return s.explain(err)
	}
	var header ltx.PageHeader
	if header.UnmarshalBinary(next) == nil && header.Flags&ltx.PageHeaderFlagSize != 0 && binary.BigEndian.Uint32(next[ltx.PageHeaderSize:]) > 2*s.PageSize {
		return damaged(s.key, "a database segment states too large a size for page %d", header.Pgno)
	}
	return nil
}

// whole reports, after eachPage, whether the segment had every page.
func (s *segment) whole() bool { return s.pages == pagesUpTo(s.Commit, s.PageSize) }

// pagesUpTo leaves out the page that SQLite reserves for locks and never writes.
func pagesUpTo(last, pageSize uint32) uint32 {
	if last >= ltx.LockPgno(pageSize) {
		return last - 1
	}
	return last
}

// continues checks that a segment that is not whole goes on where the previous one ends.
func continues(key string, previous, next ltx.Header) error {
	if next.MinTXID != previous.MaxTXID+1 || next.PageSize != previous.PageSize {
		return damaged(key, "a database segment at transaction %d does not continue the one before it", uint64(next.MinTXID))
	}
	return nil
}

// pageFile is where a database's pages go.
type pageFile interface {
	io.WriterAt
	Truncate(size int64) error
}

// replay writes a database's segments, in order, into an empty file.
func replay(from *fetcher, runs [][]*piece, file pageFile) error {
	var previous ltx.Header
	for _, run := range runs {
		s, err := openSegment(from, run)
		if err != nil {
			return err
		}
		if s.Commit != previous.Commit || s.PageSize != previous.PageSize {
			if err := file.Truncate(int64(s.Commit) * int64(s.PageSize)); err != nil {
				return err
			}
		}
		err = s.eachPage(func(number uint32, page []byte) error {
			_, err := file.WriteAt(page, int64(number-1)*int64(s.PageSize))
			return err
		})
		if err == nil && !s.whole() {
			err = continues(s.key, previous, s.Header)
		}
		if err != nil {
			return err
		}
		previous = s.Header
	}
	return nil
}
