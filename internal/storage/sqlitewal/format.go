// Package sqlitewal reads a SQLite write-ahead log as a plain file, with no connection and no lock.
//
// A WAL is a header and frames of one page each. A frame counts if it has the
// header's salts, continues the chain of checksums, and is followed by such a
// frame that ends a transaction. A restart gives the header new salts, and writes
// the next generation of frames over the old one from the start.
package sqlitewal

import (
	"encoding/binary"
	"errors"
	"io"
)

const (
	headerSize      = 32
	frameHeaderSize = 24
	// The magic's last bit gives the byte order of the checksums.
	magic = 0x377f0682
	// A scan reads this much first, and twice as much each time, up to maxRead.
	firstRead, maxRead = 16 << 10, 1 << 20
)

// header is the start of a WAL. The zero value stands for one that is missing or invalid.
type header [headerSize]byte

func readHeader(file io.ReaderAt) (header, error) {
	var h header
	n, err := file.ReadAt(h[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return header{}, err
	}
	size := h.pageSize()
	isPageSize := size >= 512 && size <= 65536 && size&(size-1) == 0
	wellFormed := n == headerSize && h.word(0)&^1 == magic && isPageSize
	if !wellFormed || h.extend(checksum{}, h[:24]) != h.start().sum {
		return header{}, nil
	}
	return h, nil
}

func (h *header) word(at int) uint32 { return binary.BigEndian.Uint32(h[at:]) }
func (h *header) valid() bool        { return h.word(0) != 0 }
func (h *header) pageSize() int64    { return int64(h.word(8)) }
func (h *header) salts() [8]byte     { return [8]byte(h[16:24]) }

// follows reports whether h is the very next generation after old.
func (h *header) follows(old *header) bool { return h.valid() && h.word(16) == old.word(16)+1 }

func (h *header) start() cursor {
	return cursor{offset: headerSize, sum: checksum{h.word(24), h.word(28)}}
}

type checksum [2]uint32

func (h *header) extend(sum checksum, data []byte) checksum {
	a, b := sum[0], sum[1]
	if h.word(0)&1 == 1 {
		for ; len(data) >= 8; data = data[8:] {
			a += binary.BigEndian.Uint32(data) + b
			b += binary.BigEndian.Uint32(data[4:]) + a
		}
	}
	for ; len(data) >= 8; data = data[8:] {
		a += binary.LittleEndian.Uint32(data) + b
		b += binary.LittleEndian.Uint32(data[4:]) + a
	}
	return checksum{a, b}
}

// cursor is a place between frames, with the checksum of all before it.
type cursor struct {
	offset int64
	sum    checksum
}

// frame is a page, and where in the WAL its content lies.
type frame struct {
	page uint32
	at   int64
}

// commit is one transaction.
type commit struct {
	start, end cursor
	frames     []frame
	// pages is the length of the database after it.
	pages uint32
}

// scan calls visit for each transaction after from. It reports whether it was
// stopped by the end of the file, and not by a whole frame that does not count.
func (h *header) scan(file io.ReaderAt, from cursor, visit func(commit)) (atEnd bool, err error) {
	frameSize := frameHeaderSize + h.pageSize()
	at, open := from, commit{start: from}
	var buffer []byte
	for length := int64(firstRead); ; length = min(2*length, maxRead) {
		if size := max(length/frameSize, 1) * frameSize; int64(len(buffer)) < size {
			buffer = make([]byte, size)
		}
		n, err := file.ReadAt(buffer, at.offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		for data := buffer[:n]; int64(len(data)) >= frameSize; data = data[frameSize:] {
			page, pages := binary.BigEndian.Uint32(data), binary.BigEndian.Uint32(data[4:])
			if page == 0 || [8]byte(data[8:16]) != h.salts() {
				return false, nil
			}
			sum := h.extend(h.extend(at.sum, data[:8]), data[frameHeaderSize:frameSize])
			if sum != (checksum{binary.BigEndian.Uint32(data[16:]), binary.BigEndian.Uint32(data[20:])}) {
				return false, nil
			}
			open.frames = append(open.frames, frame{page: page, at: at.offset + frameHeaderSize})
			at = cursor{offset: at.offset + frameSize, sum: sum}
			if pages > 0 {
				open.end, open.pages = at, pages
				visit(open)
				open = commit{start: at}
			}
		}
		if n < len(buffer) {
			return true, nil
		}
	}
}

// hasFrameAt reports whether a frame of h's generation still starts at offset.
func (h *header) hasFrameAt(file io.ReaderAt, offset int64) bool {
	var head [frameHeaderSize]byte
	_, err := file.ReadAt(head[:], offset)
	return err == nil && [8]byte(head[8:16]) == h.salts()
}
