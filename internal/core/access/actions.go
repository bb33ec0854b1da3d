package access

import "slices"

// Actions lists what the grant allows in some account.
func (g Grant) Actions() []Action {
	return slices.DeleteFunc(slices.Clone(allowed[g.Role]), func(action Action) bool { return g.May(action) != nil })
}
