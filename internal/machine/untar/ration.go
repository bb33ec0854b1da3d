package untar

import "io"

// An archive earns the right to be read on by the entries that it makes. Otherwise
// headers, repeats and empty gzip blocks, which no limit counts, could go on for ever.
const (
	firstRation = 2 * maxPadding
	// entryRation is for one entry's headers, extended attributes included.
	entryRation = 64 << 10
)

// rationed reads until left is used up, and then fails with refusal.
type rationed struct {
	r       io.Reader
	left    int64
	refusal error
}

func (r *rationed) Read(p []byte) (int, error) {
	if r.left <= 0 {
		return 0, r.refusal
	}
	n, err := r.r.Read(p)
	r.left -= int64(n)
	return n, err
}

// earn allows for an entry of the given size, which gzip may have made a little larger.
func (r *rationed) earn(size int64) {
	const most = 1 << 60
	size = min(size, most)
	r.left = min(r.left+entryRation+size+size/8, most)
}
