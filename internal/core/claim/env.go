package claim

import (
	"slices"
	"strings"
)

// Variable is one entry of an app's or a host's environment.
type Variable struct {
	Name string
	// Value is encrypted with the cluster key if Secret is set.
	Value  string
	Secret bool
}

// ChangeEnv returns env without the names in unset and with set, in name order.
func ChangeEnv(env, set []Variable, unset []string) []Variable {
	var next []Variable
	for _, v := range slices.Backward(slices.Concat(env, set)) {
		if !slices.Contains(unset, v.Name) && !slices.ContainsFunc(next, func(newer Variable) bool { return newer.Name == v.Name }) {
			next = append(next, v)
		}
	}
	slices.SortFunc(next, func(a, b Variable) int { return strings.Compare(a.Name, b.Name) })
	return next
}

// ChangedNames returns the names of the variables that differ between two environments, in order.
func ChangedNames(before, after []Variable) (names []string) {
	for _, v := range slices.Concat(before, after) {
		if !slices.Contains(before, v) || !slices.Contains(after, v) {
			names = append(names, v.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// SecretPurpose binds an encrypted value to its app and its name.
func SecretPurpose(app, name string) string { return "env " + app + " " + name }
