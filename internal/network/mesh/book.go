package mesh

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"torpor/internal/core/fault"
)

const (
	bookFile   = "peers.json"
	bookFormat = 1
)

// book says where the nodes of one authority are, and which are gone for good.
type book struct {
	Format    int              `json:"format"`
	Authority string           `json:"authority"`
	Nodes     map[string]entry `json:"nodes"`
	Removed   map[string]bool  `json:"removed"`

	unsaved bool
}

type entry struct {
	Address string `json:"address"`
	// Listed is the address that the replicated state last gave.
	Listed string `json:"listed,omitempty"`

	// asOf is when Address was last known to be right, and firstHand is whether
	// the node itself reported it. Neither outlives the process: any node may have
	// moved while this one was down.
	asOf      time.Time
	firstHand bool
}

// relayedAddress is a node's own address, as another node relays it. It carries an age rather
// than a time, because the nodes' clocks need not agree.
type relayedAddress struct {
	Address string        `json:"address"`
	Age     time.Duration `json:"age"`
}

func newBook(pin string) book {
	return book{Format: bookFormat, Authority: pin, Nodes: map[string]entry{}, Removed: map[string]bool{}}
}

func loadBook(dir, pin string) (book, error) {
	path := filepath.Join(dir, bookFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return newBook(pin), nil
	}
	if err != nil {
		return book{}, err
	}
	var b book
	// The format is checked first, because a newer file may have another shape.
	err = json.Unmarshal(text, &b)
	switch {
	case b.Format > bookFormat:
		return book{}, fault.New(fault.Invalid, "%s has address book format %d, and this version of Torpor reads up to %d; upgrade it", path, b.Format, bookFormat)
	case err != nil || b.Format < 1 || b.Nodes == nil || b.Removed == nil:
		return book{}, fault.New(fault.Invalid, "%s is damaged; delete it, and the node learns the addresses from the cluster again", path)
	case b.Authority != pin:
		return newBook(pin), nil
	}
	return b, nil
}

func (b *book) put(id string, e entry) {
	if b.Removed[id] {
		return
	}
	if old := b.Nodes[id]; old.Address != e.Address || old.Listed != e.Listed {
		b.unsaved = true
	}
	b.Nodes[id] = e
}

// setListed takes an address from the replicated state, which lags behind what a
// node reports itself. So it replaces a known address only when the state has changed.
func (b *book) setListed(id, address string) {
	e := b.Nodes[id]
	switch {
	case address == "" || address == e.Listed:
		return
	case e.Address == "":
		e.Address = address
	case e.Listed != "" && e.Address != address:
		e = entry{Address: address, asOf: time.Now()}
	}
	e.Listed = address
	b.put(id, e)
}

// update takes an address that was right at asOf, unless the book has a newer one.
func (b *book) update(id, address string, asOf time.Time, firstHand bool) {
	e := b.Nodes[id]
	if !dialable(address) || asOf.Before(e.asOf) {
		return
	}
	firstHand = firstHand || e.firstHand && e.Address == address
	b.put(id, entry{Address: address, Listed: e.Listed, asOf: asOf, firstHand: firstHand})
}

func (b *book) remove(id string) {
	if !b.Removed[id] {
		b.Removed[id], b.unsaved = true, true
		delete(b.Nodes, id)
	}
}

func (b *book) relayedAddresses() map[string]relayedAddress {
	seen := map[string]relayedAddress{}
	for id, e := range b.Nodes {
		if e.firstHand {
			seen[id] = relayedAddress{e.Address, time.Since(e.asOf)}
		}
	}
	return seen
}

// dialable rules out the addresses that make sense only to a listener.
func dialable(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err != nil || port == "" || port == "0" {
		return false
	}
	return host != "" && !net.ParseIP(host).IsUnspecified()
}
