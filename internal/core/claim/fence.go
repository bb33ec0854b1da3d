package claim

import (
	"fmt"

	"torpor/internal/core/fault"
)

// Fence is closed admission for one host. The zero value is no fence.
type Fence struct {
	Generation uint64
	Owner      string
}

// Raised reports whether there is a fence.
func (f Fence) Raised() bool { return f.Generation > 0 }

func (f Fence) String() string {
	if f.Owner == "" {
		return fmt.Sprintf("generation %d", f.Generation)
	}
	return fmt.Sprintf("generation %d, owner %q", f.Generation, f.Owner)
}

// Raise installs the operator's fence. With an owner it is exclusive but may be
// repeated by that owner. Without one it takes over, unless exclusive is set.
func (c Claim) Raise(want Fence, exclusive bool) (Claim, error) {
	if err := c.mayChangeFence(want); err != nil {
		return c, err
	}
	switch {
	case !c.Fence.Raised():
	case want.Owner != "" && want == c.Fence:
	case want.Owner != "" || exclusive:
		return c, fault.New(fault.FenceHeld, "%s is already fenced at %s", c.Name, c.Fence)
	case want.Generation < c.Fence.Generation:
		return c, fault.New(fault.FenceGeneration, "%s is fenced at %s; generation %d is lower", c.Name, c.Fence, want.Generation)
	}
	c.Fence = want
	return c, nil
}

// Lift removes exactly the fence it names. With no fence raised it changes
// nothing, so that a lift whose answer was lost can be repeated.
func (c Claim) Lift(named Fence) (Claim, error) {
	if err := c.mayChangeFence(named); err != nil {
		return c, err
	}
	switch {
	case !c.Fence.Raised():
	case named.Generation != c.Fence.Generation:
		return c, fault.New(fault.FenceGeneration, "%s is fenced at %s, not at generation %d; nothing was lifted", c.Name, c.Fence, named.Generation)
	case named.Owner != c.Fence.Owner:
		return c, fault.New(fault.FenceHeld, "%s is fenced at %s, not at %s; nothing was lifted", c.Name, c.Fence, named)
	}
	c.Fence = Fence{}
	return c, nil
}

func (c Claim) mayChangeFence(f Fence) error {
	if !f.Raised() {
		return fault.New(fault.FenceGeneration, "a fence's generation must be above zero")
	}
	if c.Transition != nil {
		return c.busy(fault.FenceHeld)
	}
	return nil
}
