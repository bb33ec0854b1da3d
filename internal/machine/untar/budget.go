package untar

import "io"

// An archive has a budget of bytes, which each accepted entry raises. Otherwise
// headers, repeats and empty gzip blocks, which no limit counts, could go on for ever.
const (
	firstBudget = 2 * maxPadding
	// entryBudget is for one entry's headers, with the extended attributes that are not kept.
	entryBudget = 64 << 10
	// xattrBudget is for each byte of those that are kept, whose records are longer than they.
	xattrBudget = 3
)

// budgetReader reads until the budget in left is used up, and then fails with refusal.
type budgetReader struct {
	r       io.Reader
	left    int64
	refusal error
}

func (r *budgetReader) Read(p []byte) (int, error) {
	if r.left <= 0 {
		return 0, r.refusal
	}
	n, err := r.r.Read(p)
	r.left -= int64(n)
	return n, err
}

// allow raises the budget for an entry, which gzip may have made a little larger.
func (r *budgetReader) allow(e Entry) {
	const most = 1 << 60
	size := min(e.Size, most) + xattrBudget*int64(len(e.Xattrs))
	r.left = min(r.left+entryBudget+size+size/8, most)
}
