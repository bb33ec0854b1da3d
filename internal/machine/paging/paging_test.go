package paging

import (
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestResidentFindsExactlyThePagesThatWereTouched(t *testing.T) {
	page := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 20_000*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(memory) }()
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE) // a kernel without huge pages refuses
	for _, touched := range []int{3, 4, 5, 9, 19_000} {
		memory[touched*page] = 1
	}
	found, err := Resident(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	base, size := uintptr(unsafe.Pointer(&memory[0])), uintptr(page)
	got := slices.DeleteFunc(found.spans, func(s span) bool { return s.start < base || s.start >= base+uintptr(len(memory)) })
	if want := []span{{base + 3*size, 3 * size}, {base + 9*size, size}, {base + 19_000*size, size}}; !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}
