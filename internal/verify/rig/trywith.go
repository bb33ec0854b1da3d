package rig

// TryWith is Try with more variables in the command's environment.
func (n *Node) TryWith(env []string, args ...string) Result {
	return Exec(append(n.ClientEnv(), env...), n.opts.Binary, args...)
}
