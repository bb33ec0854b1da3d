// Package paging moves a paused process's memory to the machine's swap, and brings back the part that it will need. It never sets up swap.
package paging

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// HasSwap reports whether the machine has any, full or not.
func HasSwap() bool {
	var info unix.Sysinfo_t
	return unix.Sysinfo(&info) == nil && info.Totalswap > 0
}

// span is a range of another process's addresses, laid out as the kernel's struct iovec.
type span struct{ start, length uintptr }

// Pages are some pages of a process.
type Pages struct {
	pid   int
	spans []span
}

// Resident returns the pages that a process has in memory and in use. Those that were only fetched ahead are not among them.
func Resident(pid int) (Pages, error) {
	mappings, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps", pid))
	if err != nil {
		return Pages{}, err
	}
	pagemap, err := os.Open(fmt.Sprintf("/proc/%d/pagemap", pid))
	if err != nil {
		return Pages{}, err
	}
	defer func() { _ = pagemap.Close() }()
	p, entries := Pages{pid: pid}, make([]byte, 64<<10)
	var start, end uintptr
	for line := range bytes.Lines(mappings) {
		var resident int
		switch {
		case line[0] < 'A' || line[0] > 'Z':
			_, _ = fmt.Sscanf(string(line), "%x-%x", &start, &end) // every such line begins a mapping
		case bytes.HasPrefix(line, []byte("Rss:")):
			// Runtimes reserve gigabytes that they never touch, and those need no look.
			_, _ = fmt.Sscanf(string(line), "Rss: %d", &resident)
			p.addPresent(pagemap, entries, span{start, end - start}, resident<<10/os.Getpagesize())
		}
	}
	return p, nil
}

// addPresent stops once it has found the given number of pages.
func (p *Pages) addPresent(pagemap *os.File, entries []byte, in span, wanted int) {
	const entrySize, present = 8, 1 << 63
	page, first := uintptr(os.Getpagesize()), len(p.spans)
	for at, end := in.start, in.start+in.length; at < end && wanted > 0; {
		n, _ := pagemap.ReadAt(entries[:min(uintptr(len(entries)), (end-at)/page*entrySize)], int64(at/page*entrySize))
		if n == 0 {
			return // the kernel's own mappings cannot be read
		}
		for entry := range slices.Chunk(entries[:n], entrySize) {
			if binary.NativeEndian.Uint64(entry)&present != 0 {
				wanted--
				p.add(span{at, page}, first)
			}
			at += page
		}
	}
}

// add joins a span to the last one, unless that is before the index first, and so of another mapping.
func (p *Pages) add(s span, first int) {
	if last := len(p.spans) - 1; last >= first && p.spans[last].start+p.spans[last].length == s.start {
		p.spans[last].length += s.length
		return
	}
	p.spans = append(p.spans, s)
}

// PID returns the id of the process.
func (p Pages) PID() int { return p.pid }

// Bytes returns the size of the pages.
func (p Pages) Bytes() (total int64) {
	for _, s := range p.spans {
		total += int64(s.length)
	}
	return total
}

// PageOut gives up the pages that no other process has too.
func (p Pages) PageOut() error { return p.advise(unix.MADV_PAGEOUT) }

// FetchAhead begins to read the pages back, all at once, where the process would fault them in one by one.
func (p Pages) FetchAhead() error { return p.advise(unix.MADV_WILLNEED) }

// advise needs CAP_SYS_NICE. The process must not have been reaped since Resident, or the advice goes to another, which it cannot harm.
func (p Pages) advise(advice int) error {
	pidfd, err := unix.PidfdOpen(p.pid, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(pidfd) }()
	const maxSpans = 1024
	for left := p.spans; len(left) > 0; {
		batch := left[:min(len(left), maxSpans)]
		done, _, errno := unix.Syscall6(unix.SYS_PROCESS_MADVISE, uintptr(pidfd), uintptr(unsafe.Pointer(&batch[0])), uintptr(len(batch)), uintptr(advice), 0, 0)
		switch errno {
		case unix.EPERM, unix.EACCES, unix.ESRCH, unix.ENOSYS:
			return os.NewSyscallError("process_madvise", errno)
		case 0:
		default:
			done = 0
		}
		// The call ends at the first span that it refuses, such as a locked one. That one is passed over.
		taken := 0
		for ; taken < len(batch) && done >= batch[taken].length; taken++ {
			done -= batch[taken].length
		}
		left = left[min(taken+1, len(batch)):]
	}
	return nil
}
