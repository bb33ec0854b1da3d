package history

import (
	"fmt"
	"io"
	"math/big"
	"math/bits"
	"os"

	"github.com/superfly/ltx"
)

// overlay is the net effect of consecutive segments, kept in a sparse file. So
// any number of them merge in one read, with one bit of memory per page.
type overlay struct {
	file *os.File
	// header covers the transactions of all the segments.
	header   ltx.Header
	segments int
	present  big.Int
	// low is the fewest pages that the database had. Above it, older segments
	// have no say, and a page that is not present is zeros.
	low uint32
	// readBytes over readPages is the stored size of a page.
	readBytes, readPages int64
}

func newOverlay(dir string) (*overlay, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, "merge-")
	if err != nil {
		return nil, err
	}
	// Without a name, it cannot outlive a crash.
	if err := os.Remove(file.Name()); err != nil {
		_ = file.Close()
		return nil, err
	}
	return &overlay{file: file}, nil
}

func (o *overlay) reset() error {
	*o = overlay{file: o.file}
	return o.file.Truncate(0)
}

func (o *overlay) has(number uint32) bool { return o.present.Bit(int(number)) == 1 }

func (o *overlay) put(number uint32, page []byte) error {
	o.present.SetBit(&o.present, int(number), 1)
	_, err := o.file.WriteAt(page, int64(number-1)*int64(len(page)))
	return err
}

// cover adds the next newer segment. After a whole one the overlay must be reset.
func (o *overlay) cover(s *segment, size int64) error {
	if err := s.eachPage(o.put); err != nil || s.whole() {
		return err
	}
	if o.segments == 0 {
		o.header, o.low = s.Header, s.Commit
	} else if err := continues(s.key, o.header, s.Header); err != nil {
		return err
	}
	for number := o.header.Commit; number > s.Commit; number-- {
		o.present.SetBit(&o.present, int(number), 0)
	}
	o.header.Commit, o.header.MaxTXID, o.header.Timestamp = s.Commit, s.MaxTXID, s.Timestamp
	o.note(s, size)
	return nil
}

// underlay adds the next older segment.
func (o *overlay) underlay(s *segment, size int64) error {
	if err := continues(s.key, s.Header, o.header); err != nil {
		return err
	}
	err := s.eachPage(func(number uint32, page []byte) error {
		if number > o.low || o.has(number) {
			return nil
		}
		return o.put(number, page)
	})
	o.header.MinTXID = s.MinTXID
	o.note(s, size)
	return err
}

func (o *overlay) note(s *segment, size int64) {
	o.segments++
	o.low = min(o.low, s.Commit)
	o.readBytes, o.readPages = o.readBytes+size, o.readPages+int64(s.pages)
}

// whole reports whether older segments have nothing left to add.
func (o *overlay) whole() bool {
	for number := uint32(1); number <= o.low; number++ {
		if !o.has(number) && number != o.header.LockPgno() {
			return false
		}
	}
	return true
}

// size estimates the bytes that encode writes.
func (o *overlay) size() int64 {
	var pages int64
	for _, word := range o.present.Bits() {
		pages += int64(bits.OnesCount(uint(word)))
	}
	return max(pages, 1) * (o.readBytes / max(o.readPages, 1))
}

func (o *overlay) encode(w io.Writer) error {
	header := ltx.Header{
		Version: ltx.Version, Flags: ltx.HeaderFlagNoChecksum, PageSize: o.header.PageSize, Commit: o.header.Commit,
		MinTXID: o.header.MinTXID, MaxTXID: o.header.MaxTXID, Timestamp: o.header.Timestamp,
	}
	encoder, err := ltx.NewEncoder(w)
	if err != nil {
		return err
	}
	if err := encoder.EncodeHeader(header); err != nil {
		return err
	}
	page := make([]byte, header.PageSize)
	for next := int64(1); next <= int64(header.Commit); next++ {
		number := uint32(next)
		switch {
		case o.has(number):
			if _, err := o.file.ReadAt(page, (next-1)*int64(len(page))); err != nil {
				return fmt.Errorf("read a merged page: %w", err)
			}
		case number > o.low && number != header.LockPgno():
			clear(page)
		default:
			continue
		}
		if err := encoder.EncodePage(ltx.PageHeader{Pgno: number}, page); err != nil {
			return err
		}
	}
	return encoder.Close()
}
