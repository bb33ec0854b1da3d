package wake

import (
	"torpor/internal/machine/hostlog"
	"torpor/internal/machine/process"
)

// child is a process of the run, with its output.
type child struct {
	*process.Process
	role   string
	output *hostlog.Capture
}

// done never fires for a child that does not exist.
func (c *child) done() <-chan struct{} {
	if c == nil {
		return nil
	}
	return c.Done()
}

// spawn starts a process that lives until the run stops, or whose output is captured until then.
func (r *Run) spawn(role string, command process.Command) (*child, error) {
	c, err := r.startChild(role, command)
	if err == nil {
		r.children = append(r.children, c)
	}
	return c, err
}

func (r *Run) startChild(role string, command process.Command) (*child, error) {
	var secrets []string
	for _, v := range r.env {
		if v.Secret {
			secrets = append(secrets, v.Value)
		}
	}
	output, err := r.Log.Capture(role, secrets...)
	if err != nil {
		return nil, err
	}
	command.Stdout, command.Stderr = output.File(), output.File()
	started, err := r.freezer.start(r.tree, command)
	output.Started()
	if err != nil {
		output.Close()
		return nil, err
	}
	return &child{Process: started, role: role, output: output}, nil
}
