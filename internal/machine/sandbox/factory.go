package sandbox

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/vfork"
)

const (
	// spares is how many sandboxes wait for a wake.
	spares = 2
	// refillAfter keeps the making of a spare from competing with the wake that took the last one. The end of a sandbox cuts it short.
	refillAfter = 100 * time.Millisecond
)

// Capabilities say what a factory's sandboxes have.
type Capabilities struct {
	// Rootless is set if they have a user namespace, in which hosts keep the daemon's user.
	Rootless bool
	// NoNetwork and NoReadOnly say why there is no private network, and why the machine's files cannot be made read-only.
	NoNetwork, NoReadOnly error
}

// Factory makes a node's sandboxes.
type Factory struct {
	can    Capabilities
	cat    string
	ranges idRanges
	work   sync.WaitGroup
	// made counts the sandboxes, from a random start.
	made atomic.Uint32

	mu        sync.Mutex
	ready     []*Sandbox
	refilling bool
	// ended signals that a sandbox has ended.
	ended, closed chan struct{}
}

// NewFactory makes a first sandbox, and so finds out what the kernel allows. Its error says why there can be none.
func NewFactory() (*Factory, error) {
	cat, err := exec.LookPath("/bin/cat")
	if err != nil {
		cat, err = exec.LookPath("cat")
	}
	if err != nil {
		return nil, fmt.Errorf("a sandbox's first process is cat: %w", err)
	}
	f := &Factory{cat: cat, ended: make(chan struct{}), closed: make(chan struct{}), can: Capabilities{Rootless: os.Geteuid() != 0}}
	f.made.Store(rand.Uint32())
	first, err := f.create(true)
	if err != nil {
		f.can.NoNetwork = err
		first, err = f.create(false)
	}
	if err != nil {
		return nil, err
	}
	s := vfork.New(sharing)
	first.join(s, "mnt")
	setAttributes(s, "change a mount's attributes, which needs Linux 5.12", vfork.Here, "/proc", 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID})
	f.can.NoReadOnly = s.Run()
	if f.can.Rootless && f.can.NoReadOnly != nil {
		first.Close()
		return nil, f.can.NoReadOnly
	}
	f.ready = append(f.ready, first)
	return f, nil
}

// nextPIDs returns where the pids of a new sandbox begin. If each began at 2, an app would find its own pid
// in the pid file that its last wake left, and take that for a second copy of itself.
func (f *Factory) nextPIDs() int {
	// The span is below any machine's highest pid. It is a prime, so a start recurs only after that many sandboxes.
	const first, span, stride = 300, 29989, 1009
	return first + int(f.made.Add(1)%span)*stride%span
}

// Capabilities returns what NewFactory found.
func (f *Factory) Capabilities() Capabilities { return f.can }

// Open returns a sandbox that shows view.
func (f *Factory) Open(view View) (*Sandbox, error) {
	if b := f.takeSpare(); b != nil {
		if !b.endsWithin(0) && b.mount(view) == nil {
			return b, nil
		}
		// Someone may have killed it, or the machine's mounts may have changed since it was made.
		b.Close()
	}
	b, err := f.create(f.can.NoNetwork == nil)
	if errors.Is(err, unix.ENOSPC) {
		err = fmt.Errorf("%w; the machine has reached a limit in /proc/sys/user", err)
	}
	if err != nil {
		return nil, fmt.Errorf("make the host's namespaces: %w", err)
	}
	if err := b.mount(view); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (f *Factory) takeSpare() *Sandbox {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.refilling {
		f.refilling = true
		f.work.Go(f.refill)
	}
	if len(f.ready) == 0 {
		return nil
	}
	b := f.ready[0]
	f.ready = f.ready[1:]
	return b
}

func (f *Factory) refill() {
	select {
	case <-time.After(refillAfter):
	case <-f.ended:
	case <-f.closed:
		return
	}
	for more := true; more; {
		b, err := f.create(f.can.NoNetwork == nil) // the next wake reports an error
		f.mu.Lock()
		if err == nil {
			f.ready = append(f.ready, b)
		}
		more = err == nil && len(f.ready) < spares
		f.refilling = more
		f.mu.Unlock()
	}
}

// Close ends the spares. No Open may be under way or follow.
func (f *Factory) Close() {
	close(f.closed)
	f.work.Wait()
	for _, b := range f.ready {
		b.Close()
	}
}
