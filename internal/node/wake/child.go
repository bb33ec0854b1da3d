package wake

import (
	"maps"
	"os"
	"slices"
	"strconv"

	"torpor/internal/core/config"
	"torpor/internal/machine/hostlog"
	"torpor/internal/machine/process"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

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
func (r *Run) spawn(role string, args []string) (*child, error) {
	c, err := r.startChild(role, r.command(args))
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
	if role == "app" && r.config.Listen == config.ListenInherit {
		command.Inherit = r.endpoint
	}
	started, err := r.freezer.start(r.tree, command)
	output.Started()
	if err != nil {
		output.Close()
		return nil, err
	}
	return &child{Process: started, role: role, output: output}, nil
}

// command expands args and builds the clean environment that every process of the run gets.
func (r *Run) command(args []string) process.Command {
	paths := r.tree.Paths()
	vars := config.Vars{DataDir: paths.Data, BuildDir: paths.Build, Host: r.name}
	env := map[string]string{
		"PATH": defaultPath, "LANG": "C.UTF-8", "HOME": paths.Home, "TMPDIR": paths.Tmp,
		"DATA_DIR": paths.Data, "BUILD_DIR": paths.Build,
		"TORPOR_HOST": r.name, "TORPOR_BUILD": r.build, "TORPOR_BUSY": paths.Busy,
	}
	if path := os.Getenv("PATH"); path != "" {
		env["PATH"] = path
	}
	if r.config.Listen == config.ListenUnix {
		vars.Socket, env["SOCKET"] = paths.Socket, paths.Socket
	} else {
		vars.Port = strconv.Itoa(r.endpoint.Port())
		env["PORT"] = vars.Port
	}
	for name, value := range r.config.Env {
		env[name] = vars.Expand(value)
	}
	for _, v := range r.env {
		env[v.Name] = v.Value
	}
	var command process.Command
	for _, arg := range args {
		command.Args = append(command.Args, vars.Expand(arg))
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		command.Env = append(command.Env, name+"="+env[name])
	}
	return command
}
